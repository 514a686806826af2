package grainnats_test

import (
	"context"
	"errors"
	"testing"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// fill submits items of the size until one is refused.
func fill(t *testing.T, q *grainnats.Queue[padded], size int) (accepted int, refusal error) {
	t.Helper()
	for _, item := range paddedUpTo(1000, size) {
		if err := q.Submit(t.Context(), item); err != nil {
			return accepted, err
		}
		accepted++
	}
	t.Fatal("no item was refused")
	return
}

func TestWorkEmptiesAFullStore(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"server":  "jetstream { max_file_store: 256KB }",
		"account": accountWith("max_file: 256KB"),
	} {
		t.Run(name, func(t *testing.T) {
			nc := connect(t, listenAs(t, config).ClientURL())
			q := open[padded](t, nc, grainnats.Attempts(3), noBackoff, neverExpire)
			n, err := fill(t, q, 10<<10)
			if !errors.Is(err, grain.ErrFull) {
				t.Fatalf("error = %v, want ErrFull", err)
			}
			// The last few bytes go too, so that not even a record fits.
			for q.Submit(t.Context(), padded{N: n}) == nil {
				n++
			}

			// Nothing succeeds, and so makes room, until two items have had their last attempts.
			var tried, done tally
			const hopeless, permanent = 0, 1
			stop := work(t, q, func(ctx context.Context, item padded) error {
				switch item.N {
				case hopeless:
					tried.add(grain.Attempt(ctx))
					return errBoom
				case permanent:
					tried.add(10 * grain.Attempt(ctx))
					return grain.Permanent(errBoom)
				}
				await(t, "the two are out of attempts", func() bool { return tried.runs() >= 4 })
				return done.runPadded(ctx, item)
			}, grain.Workers(n))
			awaitEmpty(t, nc)
			stop()
			wantItems(t, tried.sorted(), 1, 2, 3, 10)
			for _, f := range failures(t, q) {
				done.add(f.Item.N)
				if want := map[int]int{hopeless: 3, permanent: 1}[f.Item.N]; f.Attempts != want || f.Error != "boom" {
					t.Errorf("item %d was given up after %d attempts with %q, want %d", f.Item.N, f.Attempts, f.Error, want)
				}
			}
			wantUpTo(t, done.sorted(), n)
		})
	}
}

func TestWorkEmptiesAFullCluster(t *testing.T) {
	t.Parallel()
	_, urls := startCluster(t, accountWith("max_file: 1MB"))
	nc := connect(t, urls["a"])
	q := open[padded](t, nc, grainnats.Replicas(3), grainnats.AckWait(2*shortAckWait), noBackoff)
	n, err := fill(t, q, 10<<10)
	if !errors.Is(err, grain.ErrFull) {
		t.Fatalf("error = %v, want ErrFull", err)
	}
	var done tally
	drain(t, nc, q, func(ctx context.Context, item padded) error {
		if item.N == 0 && grain.Attempt(ctx) == 1 {
			return errBoom
		}
		return done.runPadded(ctx, item)
	}, grain.Workers(1))
	wantUpTo(t, done.distinct(), n)
}
