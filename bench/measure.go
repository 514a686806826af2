package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// measure takes a sample of every contender in each round, in an order that is
// shuffled within each row, so that drift in the machine falls on all alike.
func (s *section) measure(size sizes) error {
	const machine = 1 << 10
	free := semaphore.NewWeighted(machine)
	shuffle := rand.New(rand.NewPCG(1, 2))
	for range s.rounds {
		round, ctx := errgroup.WithContext(context.Background())
		for _, r := range s.rows {
			for _, i := range shuffle.Perm(len(r.contenders)) {
				c := r.contenders[i]
				share := int64(machine / max(1, c.sideBySide))
				if free.Acquire(ctx, share) != nil {
					return round.Wait()
				}
				round.Go(func() error {
					defer free.Release(share)
					return c.takeSample(s.path(r), size)
				})
			}
		}
		if err := round.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *contender) takeSample(path string, size sizes) error {
	var s sample
	var err error
	if c.isolated {
		s, err = measureInChild(request{Row: path, Contender: c.name, Quick: size.quick})
	} else {
		labels := pprof.Labels("row", path, "contender", c.name)
		pprof.Do(context.Background(), labels, func(context.Context) { s, err = c.measure() })
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", path, c.name, err)
	}
	c.samples = append(c.samples, s)
	return nil
}
