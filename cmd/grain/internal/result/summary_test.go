package result

import (
	"slices"
	"testing"
)

func TestSummarize(t *testing.T) {
	values := []float64{6, 1, 5, 2, 4, 3}
	if got, want := Summarize(values, Confidence), (Summary{3.5, 1, 6, 6}); got != want || !got.HasInterval() {
		t.Errorf("got %v, want %v", got, want)
	}
	if values[0] != 6 {
		t.Error("the samples were reordered, which unpairs their rounds")
	}
	if Summarize(values, 0.975).HasInterval() || Summarize(values[:5], Confidence).HasInterval() {
		t.Error("an interval from too few samples")
	}
	if new(Set).Get("absent", "ns/op").Summary().Known() {
		t.Error("a median without samples")
	}
}

func TestRatiosStayInStepWhenARoundIsMissed(t *testing.T) {
	var set Set
	for round := 1; round <= 4; round++ {
		set.Add("a", round, Value{float64(10 * round), "ns/op"})
		if round != 2 {
			set.Add("b", round, Value{float64(5 * round), "ns/op"})
		}
	}
	if got := Ratios(set.Get("a", "ns/op"), set.Get("b", "ns/op")); !slices.Equal(got, []float64{2, 2, 2}) {
		t.Errorf("ratios are %v", got)
	}
}
