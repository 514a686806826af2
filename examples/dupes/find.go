package main

import (
	"context"
	"errors"

	"github.com/grain/grain"
)

// find returns the sets of equal files under root. It goes on past what it
// cannot read, and returns those errors with the sets it found.
func find(ctx context.Context, root string) ([][]string, error) {
	var files catalog
	var walk func(g *grain.Group, dir string)
	walk = func(g *grain.Group, dir string) {
		g.Go(func(context.Context) error {
			return files.scan(dir, func(sub string) { walk(g, sub) })
		})
	}
	walkErr := grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
		walk(g, root)
		return nil
	}, grain.KeepGoing())

	paths := files.candidates()
	buffers := grain.NewLocal(newBuffer)
	sums, hashErr := grain.Map(ctx, paths, func(ctx context.Context, path string) (digest, error) {
		return hashFile(path, buffers.Get(ctx))
	}, grain.KeepGoing())

	return equalSets(paths, sums), errors.Join(walkErr, hashErr)
}
