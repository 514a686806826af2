package bench

import (
	"context"
	"testing"

	"github.com/grain/grain"
)

// BenchmarkSubmit has a producer that waits for room, as it does for errgroup with a limit.
func BenchmarkSubmit(b *testing.B) {
	submit := impl{"grain", func(j *job) error {
		return grain.Run(j.ctx, func(ctx context.Context, g *grain.Group) error {
			return j.feed(func(i int) error {
				return g.Submit(ctx, func(ctx context.Context) error { return j.each(ctx, i) })
			})
		})
	}}
	for _, t := range sizedTasks {
		compare(b, t.name, perTask, t.poolJobs(), submit, errGroup)
	}
}
