package main

import (
	"context"

	"github.com/grain/grain"
)

// crawl checks every link that can be reached from the site's first page. It
// is not told how many requests the site takes at once: it learns that from the refusals.
func crawl(ctx context.Context, s *site) error {
	var visit func(g *grain.Group, l link)
	visit = func(g *grain.Group, l link) {
		g.Go(func(ctx context.Context) error {
			for _, next := range s.check(ctx, l, grain.Overloaded) {
				visit(g, next)
			}
			return ctx.Err()
		})
	}
	return grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
		visit(g, link{to: s.start.String()})
		return nil
	})
}
