package tune

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	gain      = 1.1 // a count gains if it is this much faster than the last that did
	overshoot = 4   // how far past the last gain a climb goes, as a factor
)

// climb measures the throughput at each count of the ladder in turn, until it
// has reached floor and has long stopped gaining. As the ladder is coarse, it
// then measures halfway between the counts where the curve levels off. An error
// ends it at once.
func climb(ladder []int, floor int, throughput func(count int) (float64, error)) (curve, error) {
	measure := func(count int) (point, error) {
		rate, err := throughput(count)
		return point{count, result.Summary{Median: rate}}, err
	}
	var c curve
	var lastGain point
	for _, count := range ladder {
		p, err := measure(count)
		if err != nil {
			return nil, err
		}
		c = append(c, p)
		if p.rate.Median > gain*lastGain.rate.Median {
			lastGain = p
		}
		if count >= max(floor, overshoot*lastGain.count) {
			break
		}
	}

	best, knee := c.best(), c.knee()
	for i, above := range c[1:] {
		below := c[i]
		if above.count > knee.count || gain*above.rate.Median < best.rate.Median || above.count-below.count < 2 {
			continue
		}
		p, err := measure((below.count + above.count) / 2)
		if err != nil {
			return nil, err
		}
		c = append(c, p)
	}
	slices.SortFunc(c, func(a, b point) int { return a.count - b.count })
	return c, nil
}
