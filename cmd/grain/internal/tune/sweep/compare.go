package sweep

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

// listCost estimates the nanoseconds for each item of the whole list, from the
// figures of one pass.
//
// A pass ends with its slowest item, which the other workers wait for. A pass
// over the list pays that wait once, as one over a sample does, so it must not be
// scaled up: a single slow item would make every wide pool look alike.
func listCost(c protocol.Case, value func(unit string) float64) float64 {
	cost, idle := value(protocol.UnitTime), value(protocol.UnitIdle)
	items, all := value(protocol.UnitItems), value(protocol.UnitAllItems)
	if !(0 < idle && idle < cost && 0 < items && items < all) {
		return cost
	}
	// Workers that queue for a backend finish one after another while it is still
	// fully busy. That wait is no loss, and comes to at most half of a wave.
	wave := min(1, float64(c.Workers)*float64(c.Batch)/items)
	steady := min(cost, (cost-idle)/(1-wave/2))
	return steady + (cost-steady)*items/all
}

// largeGain is a ratio of times that is believed without an interval.
const largeGain = 1.5

const beatsRule = "Two cases are compared within each round. One beats the other if the 95% interval of their ratio shows that it is over 10% faster. " +
	"Failing that, it must be 1.5 times as fast in the median round, and 10% faster in three rounds of four."

// beats reports whether c is faster than other by more than noise; see beatsRule.
func (c measuredCase) beats(other measuredCase) bool {
	if c.outrun != other.outrun {
		return other.outrun
	}
	ratios := slices.DeleteFunc(result.Ratios(other.times, c.times), func(r float64) bool { return !curve.Positive(r) })
	if len(ratios) == 0 {
		return false
	}
	slices.Sort(ratios)
	gain := result.Summarize(ratios, result.Confidence)
	return gain.Low > curve.CloseInNoise || gain.Median >= largeGain && ratios[len(ratios)/4] > curve.CloseInNoise
}

// keepsUpWith reports whether c was as good as other on the items that they ran.
func (c measuredCase) keepsUpWith(other measuredCase) bool {
	return !c.outrun && curve.Near(c.passRate, other.passRate)
}
