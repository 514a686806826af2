package curve

const (
	gain      = 1.1 // a count gains if it is this much faster than the last that did
	overshoot = 4   // how far past the last gain a climb goes, as a factor
)

// Levelled reports whether a climb that has measured c can stop: it has reached
// floor, and has long stopped gaining.
func (c Curve) Levelled(floor int) bool {
	var lastGain Point
	for _, p := range c {
		if p.Rate.Median > gain*lastGain.Rate.Median {
			lastGain = p
		}
	}
	return len(c) > 0 && c[len(c)-1].Count >= max(floor, overshoot*lastGain.Count)
}

// Midpoints returns the counts halfway between those where the curve levels
// off, which a coarse ladder has stepped over.
func (c Curve) Midpoints() []int {
	var counts []int
	for i := 1; i < len(c); i++ {
		below, above := c[i-1], c[i]
		if above.Count <= c.Knee().Count && gain*above.Rate.Median >= c.Best().Rate.Median && above.Count-below.Count >= 2 {
			counts = append(counts, (below.Count+above.Count)/2)
		}
	}
	return counts
}
