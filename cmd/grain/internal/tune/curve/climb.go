package curve

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	gain      = 1.1 // a count gains if it is this much faster than the last that did
	overshoot = 4   // how far past the last gain a climb goes, as a factor
)

// Climb measures the throughput at each count of the ladder in turn, until it
// has reached floor and has long stopped gaining. As the ladder is coarse, it
// then measures halfway between the counts where the curve levels off. An error
// ends it at once.
func Climb(ladder []int, floor int, throughput func(count int) (float64, error)) (Curve, error) {
	measure := func(count int) (Point, error) {
		rate, err := throughput(count)
		return Point{count, result.Summary{Median: rate}}, err
	}
	var c Curve
	var lastGain Point
	for _, count := range ladder {
		p, err := measure(count)
		if err != nil {
			return nil, err
		}
		c = append(c, p)
		if p.Rate.Median > gain*lastGain.Rate.Median {
			lastGain = p
		}
		if count >= max(floor, overshoot*lastGain.Count) {
			break
		}
	}

	best, knee := c.Best(), c.Knee()
	for i, above := range c[1:] {
		below := c[i]
		if above.Count > knee.Count || gain*above.Rate.Median < best.Rate.Median || above.Count-below.Count < 2 {
			continue
		}
		p, err := measure((below.Count + above.Count) / 2)
		if err != nil {
			return nil, err
		}
		c = append(c, p)
	}
	slices.SortFunc(c, func(a, b Point) int { return a.Count - b.Count })
	return c, nil
}
