package main

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

var versions = []struct {
	name string
	find func(ctx context.Context, root string) ([][]string, error)
}{{"serial", findSerially}, {"errgroup", findWithErrgroup}, {"grain", find}}

func findSerially(_ context.Context, root string) ([][]string, error) {
	var (
		files catalog
		errs  []error
		walk  func(dir string)
	)
	walk = func(dir string) {
		err := files.scan(dir, walk)
		errs = append(errs, err)
	}
	walk(root)

	paths, buf := files.candidates(), newBuffer()
	sums := make([]digest, len(paths))
	for i, path := range paths {
		var err error
		sums[i], err = hashFile(path, buf)
		errs = append(errs, err)
	}
	return equalSets(paths, sums), errors.Join(errs...)
}

// findWithErrgroup is tuned for files in the page cache: one goroutine and one
// buffer for each core. It reports only the first error of each phase.
func findWithErrgroup(_ context.Context, root string) ([][]string, error) {
	cores := runtime.GOMAXPROCS(0)
	var (
		files   catalog
		walkers errgroup.Group
		walk    func(dir string) error
	)
	walkers.SetLimit(cores)
	walk = func(dir string) error {
		var inline error
		err := files.scan(dir, func(sub string) {
			// Go would deadlock once every walker had called it.
			if !walkers.TryGo(func() error { return walk(sub) }) {
				inline = errors.Join(inline, walk(sub))
			}
		})
		return errors.Join(err, inline)
	}
	walkers.Go(func() error { return walk(root) })
	walkErr := walkers.Wait()

	paths := files.candidates()
	sums := make([]digest, len(paths))
	var (
		hashers errgroup.Group
		next    atomic.Int64
	)
	for range cores {
		hashers.Go(func() (errs error) {
			buf := newBuffer()
			for i := int(next.Add(1) - 1); i < len(paths); i = int(next.Add(1) - 1) {
				var err error
				sums[i], err = hashFile(paths[i], buf)
				errs = errors.Join(errs, err)
			}
			return errs
		})
	}
	hashErr := hashers.Wait()
	return equalSets(paths, sums), errors.Join(walkErr, hashErr)
}

func BenchmarkDupes(b *testing.B) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	for _, v := range versions {
		b.Run(v.name, func(b *testing.B) {
			for b.Loop() {
				if sets, err := v.find(b.Context(), strings.TrimSpace(string(goroot))); err != nil || len(sets) == 0 {
					b.Fatalf("found %d sets in GOROOT, error %v", len(sets), err)
				}
			}
		})
	}
}
