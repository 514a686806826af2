package sweep

import (
	"math"
	"slices"
	"testing"
)

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"X/shape=serial":                         {"X", Case{Shape: Serial}, 1},
		"X/n=1-2/shape=grain-16":                 {"X/n=1-2", Case{Shape: Grain}, 16},
		"X/shape=goroutines-2":                   {"X", Case{Shape: Goroutines}, 2},
		"X/shape=pool/workers=12/batch=1024-128": {"X", Case{Pool, 12, 1024}, 128},
		"X/shape=pool":                           {},
		"X/shape=pool/workers=0/batch=1":         {},
		"X/shape=serial/more":                    {},
		"shape=serial":                           {},
	} {
		if got, ok := ParseName(text); got != want || ok != (want != Name{}) {
			t.Errorf("ParseName(%q) = %v, %v; want %v", text, got, ok, want)
		}
	}
}

// The text is what commands of every version send.
func TestParsePlan(t *testing.T) {
	const text = "shape=serial:1 shape=pool/workers=3/batch=4:1000000000"
	want := Plan{{Case{Shape: Serial}, 1}, {Case{Pool, 3, 4}, 1e9}}
	if got, err := ParsePlan(text); err != nil || !slices.Equal(got, want) || want.String() != text {
		t.Errorf("read %v, %v; wrote %q", got, err, want)
	}
	for _, bad := range []string{"shape=serial", "shape=serial:0", "shape=ring:5"} {
		if _, err := ParsePlan(bad); err == nil {
			t.Errorf("ParsePlan(%q) gave no error", bad)
		}
	}
}

func FuzzParsePlan(f *testing.F) {
	f.Add("shape=grain:7  shape=pool/workers=2/batch=16:99999999999999999999")
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := ParsePlan(text)
		if err != nil {
			t.Skip()
		}
		if again, err := ParsePlan(plan.String()); err != nil || !slices.Equal(again, plan) {
			t.Errorf("%v was read back as %v, %v", plan, again, err)
		}
	})
}

func TestCounts(t *testing.T) {
	for i, test := range []struct{ got, want []int }{
		{Ladder(1, 8), []int{1}},
		{Ladder(3, 1), []int{1, 2, 3}},
		{Ladder(30, 10), []int{1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 30}},
		{Workers(1, 2, 256), []int{1, 2, 3, 4, 6, 8}},
		{Workers(math.MaxInt, 2, 5), []int{1, 2, 3, 4, 5}},
		{Batches(7, 2), nil},
		{Batches(128, 2), []int{4, 16, 64}},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("case %d: got %v, want %v", i, test.got, test.want)
		}
	}
}
