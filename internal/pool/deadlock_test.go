package pool

import (
	"slices"
	"testing"

	"github.com/grain/grain/internal/notify"
)

func TestOnlyTheWaitThatClosesADeadlockIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		workers []int    // by pool
		waits   [][2]int // from one pool, for another
		refused []int
	}{
		"for itself":                  {[]int{1}, [][2]int{{0, 0}}, []int{0}},
		"beside a worker that runs":   {[]int{2}, [][2]int{{0, 0}}, nil},
		"the last of its workers":     {[]int{2}, [][2]int{{0, 0}, {0, 0}}, []int{1}},
		"a chain":                     {[]int{1, 1, 1}, [][2]int{{0, 1}, {1, 2}}, nil},
		"a ring":                      {[]int{1, 1, 1}, [][2]int{{0, 1}, {1, 2}, {2, 0}}, []int{2}},
		"a ring with a way out of it": {[]int{1, 2, 1}, [][2]int{{1, 2}, {1, 0}, {0, 1}}, nil},
	} {
		pools, edges := make([]node, len(c.workers)), make([]edge, len(c.waits))
		update := func() {
			for i, workers := range c.workers {
				pools[i].update(workers, false)
			}
		}
		update()
		for i, wait := range c.waits {
			edges[i].add(&pools[wait[0]], &pools[wait[1]], notify.NewSignal())
		}
		update()
		var refused []int
		for i := range edges {
			if edges[i].refused() {
				refused = append(refused, i)
			}
		}
		if !slices.Equal(refused, c.refused) {
			t.Errorf("%s: refused the waits %v, want %v", name, refused, c.refused)
		}
	}
}
