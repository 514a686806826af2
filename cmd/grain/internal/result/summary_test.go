package result

import (
	"fmt"
	"slices"
	"strings"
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

// samples writes n results of about the given time.
func samples(name string, n, time int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "Benchmark%s 1 %d ns/op\n", name, time+i)
	}
	return text.String()
}

func TestCompare(t *testing.T) {
	for name, tc := range map[string]struct{ before, after, want string }{
		"slower":          {samples("A", 4, 100), samples("A", 4, 200), "A significant;"},
		"overlapping":     {samples("A", 10, 100), samples("A", 10, 101), "A same;"},
		"too few":         {samples("A", 3, 100), samples("A", 3, 200), "A too few;"},
		"another machine": {samples("A-8", 5, 100), samples("A-2", 5, 200), "A-2 significant;"},
		"one core":        {samples("A/n-10-8", 5, 100), samples("A/n-10", 5, 200), "A/n-10 significant;"},
		"-cpu list":       {samples("A", 5, 200) + samples("A-2", 5, 100), samples("A-2", 5, 100), "A-2 same;A gone;"},
		"renamed package": {"pkg: p\n" + samples("A", 5, 100), "pkg: q\n" + samples("A", 5, 100), "A same;"},
		"two packages": {
			"pkg: p\n" + samples("A", 5, 100) + "pkg: q\n" + samples("A", 5, 200),
			"pkg: q\n" + samples("A", 5, 200) + samples("B", 1, 1), "A same;A gone;B added;",
		},
	} {
		c := Compare(mustRead(t, tc.before), mustRead(t, tc.after))
		got := ""
		for _, change := range c.Changes {
			switch {
			case change.TooFew:
				got += change.Name + " too few;"
			case change.Significant:
				got += change.Name + " significant;"
			default:
				got += change.Name + " same;"
			}
		}
		for _, s := range c.OnlyOld {
			got += s.Name + " gone;"
		}
		for _, s := range c.OnlyNew {
			got += s.Name + " added;"
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
