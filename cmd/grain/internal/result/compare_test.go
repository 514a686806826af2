package result

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/combin"
)

// samples writes n results of about the given time.
func samples(name string, n, time int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "Benchmark%s 1 %d ns/op\n", name, time+i)
	}
	return text.String()
}

func TestCompare(t *testing.T) {
	fast := func(names ...string) (text string) {
		for _, name := range names {
			text += samples(name, 5, 100)
		}
		return text
	}
	slow := func(name string) string { return samples(name, 5, 200) }
	const exactSize = "Unit size-bytes assume=exact\n"
	for name, tc := range map[string]struct{ before, after, want string }{
		"slower":               {samples("A", 4, 100), samples("A", 4, 200), "A worse;"},
		"faster":               {slow("A"), fast("A"), "A better;"},
		"overlapping":          {samples("A", 10, 100), samples("A", 10, 101), "A same;"},
		"too few":              {samples("A", 3, 100), samples("A", 3, 200), "A too few;"},
		"another machine":      {fast("A-8"), slow("A-2"), "A-2 worse;"},
		"one core":             {fast("A/n-10-8"), slow("A/n-10"), "A/n-10 worse;"},
		"-cpu list":            {slow("A") + fast("A-2"), fast("A-2"), "A-2 same;A gone;"},
		"sizes":                {fast("A/size-1024"), slow("A/size-4096"), "A/size-1024 gone;A/size-4096 added;"},
		"a sweep of sizes":     {fast("A/n-16", "A/n-64"), fast("A/n-16", "A/n-256"), "A/n-16 same;A/n-64 gone;A/n-256 added;"},
		"names from a script":  {fast("Start", "Load/n-10", "A-8", "B-8"), fast("Start", "Load/n-10", "A-16", "B-16"), "Start same;Load/n-10 same;A-16 same;B-16 same;"},
		"renamed package":      {"pkg: p\n" + fast("A"), "pkg: q\n" + fast("A"), "A same;"},
		"two packages":         {"pkg: p\n" + fast("A") + "pkg: q\n" + slow("A"), "pkg: q\n" + slow("A") + fast("B"), "A same;A gone;B added;"},
		"another commit":       {"commit: 1\n" + fast("A"), "commit: 2\n" + slow("A"), "A worse;"},
		"two configurations":   {"commit: 1\nmode: a\n" + fast("A") + "mode: b\n" + slow("A"), "commit: 2\nmode: b\n" + slow("A") + "mode: a\n" + slow("A"), "A same;A worse;"},
		"another architecture": {"goarch: a\n" + fast("A") + "goarch: b\n" + fast("B"), "goarch: a\n" + fast("A", "B"), "A same;B gone;B added;"},
		"exact":                {exactSize + "BenchmarkA 1 5 size-bytes\nBenchmarkB 1 5 size-bytes\n", "BenchmarkA 1 6 size-bytes\nBenchmarkB 1 5 size-bytes\n", "A worse;B same;"},
		"declared direction":   {fast("A"), "Unit sec/op better=higher\n" + slow("A"), "A better;"},
		"unknown direction":    {"Unit hits assume=exact\nBenchmarkA 1 5 hits\n", "BenchmarkA 1 6 hits\n", "A changed;"},
	} {
		c := Compare(mustRead(t, tc.before), mustRead(t, tc.after))
		got := ""
		for _, change := range c.Changes {
			switch {
			case change.TooFew:
				got += change.After.Name + " too few;"
			case change.Significant:
				got += change.After.Name + " " + cmp.Or(string(change.Effect()), "changed") + ";"
			default:
				got += change.After.Name + " same;"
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

func TestDirectionOfUnits(t *testing.T) {
	for want, units := range map[int]string{
		1:  "MB/s B/s req/s items/sec tasks/s",
		-1: "ns/op sec/op B/op allocs/op p99-ns ns/GC text-bytes peak-rss-B cpu-ns/item",
		0:  "errors/s allocs/s hits items/op inputs-quality",
	} {
		for unit := range strings.FieldsSeq(units) {
			if got := better(nil, unit); got != want {
				t.Errorf("%s has the direction %d, want %d", unit, got, want)
			}
		}
	}
}

// permutationP deals the values into two samples in every way, and doubles the
// smaller tail of the first sample's wins.
func permutationP(a, b []float64) float64 {
	all := slices.Concat(a, b)
	net := make([]int, len(all))
	for i, x := range all {
		for _, y := range all {
			net[i] += cmp.Compare(x, y)
		}
	}
	deals := combin.Combinations(len(all), len(a))
	totals := make([]int, len(deals))
	var below, above float64
	for i, deal := range deals { // the first is a itself
		for _, at := range deal {
			totals[i] += net[at]
		}
		if totals[i] <= totals[0] {
			below++
		}
		if totals[i] >= totals[0] {
			above++
		}
	}
	return min(1, 2*min(below, above)/float64(len(deals)))
}

func TestPIsExactWithTiesInEitherOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		levels := 1 + random.IntN(8)
		draw := func() []float64 {
			values := make([]float64, 1+random.IntN(7))
			for i := range values {
				values[i] = float64(random.IntN(levels))
			}
			return values
		}
		a, b := draw(), draw()
		if there, back, want := uTest(a, b), uTest(b, a), permutationP(a, b); there != back || math.Abs(there-want) > 1e-9 {
			t.Fatalf("%v and %v: p is %v one way and %v the other, want %v", a, b, there, back, want)
		}
	}
}
