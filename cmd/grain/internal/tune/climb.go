package tune

import (
	"errors"
	"maps"
	"slices"
)

const (
	gain      = 1.1 // a count gains if it is this much faster than the last that did
	overshoot = 4   // how far past the last gain a climb goes, as a factor
)

// errEnough ends a climb at once, without failing it.
var errEnough = errors.New("climbed far enough")

// climb measures the throughput at each count of the ladder in turn, until it
// has passed floor and has long stopped gaining. It then measures once more,
// halfway between the knee and the count below, which narrows the answer where
// the ladder is coarse.
func climb(ladder []int, floor int, throughput func(count int) (float64, error)) error {
	rates := map[int]float64{}
	lastGain := ladder[0]
	for _, count := range ladder {
		rate, err := throughput(count)
		if err != nil {
			return unlessEnough(err)
		}
		rates[count] = rate
		if rate > gain*rates[lastGain] {
			lastGain = count
		}
		if count >= max(floor, overshoot*lastGain) {
			break
		}
	}

	best := slices.Max(slices.Collect(maps.Values(rates)))
	knee := slices.IndexFunc(ladder, func(count int) bool { return rates[count]*closeEnough >= best })
	if knee < 1 || ladder[knee]-ladder[knee-1] < 2 {
		return nil
	}
	_, err := throughput((ladder[knee-1] + ladder[knee]) / 2)
	return unlessEnough(err)
}

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
