package main

import (
	"context"
	"errors"
	"time"

	"github.com/grain/grain"
)

const (
	maxAttempts  = 10
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Minute
)

// crawl checks every link that can be reached from the site's first page. It
// is not told how many requests the site takes at once: it learns that from the refusals.
func crawl(ctx context.Context, s *site) error {
	var visit func(g *grain.Group, l link)
	visit = func(g *grain.Group, l link) {
		g.Go(func(ctx context.Context) error {
			targets, err := s.read(ctx, l.to)
			if refused, ok := errors.AsType[*refusedError](err); ok && grain.Attempt(ctx) < maxAttempts {
				grain.Overloaded(ctx)
				if refused.retryAfter > 0 {
					return grain.RetryAfter(err, min(refused.retryAfter, maxBackoff))
				}
				return err
			}
			for _, next := range s.record(l, targets, err) {
				visit(g, next)
			}
			return ctx.Err()
		})
	}
	return grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
		visit(g, link{to: s.start.String()})
		return nil
	}, grain.Retry(maxAttempts, firstBackoff, maxBackoff))
}
