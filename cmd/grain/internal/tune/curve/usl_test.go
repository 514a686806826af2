package curve

import (
	"math"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	"github.com/grain/grain/internal/sweep"
)

func curveOf(top int, throughput func(n float64) float64) Curve {
	var c Curve
	for _, n := range sweep.Ladder(top, 1) {
		c = append(c, Point{n, result.Summary{Median: throughput(float64(n))}})
	}
	return c
}

func TestFitRecoversCoefficients(t *testing.T) {
	for _, want := range []usl{
		{lambda: 1000, sigma: 0.05, kappa: 0.001},
		{lambda: 2e8, sigma: 0.3},
		{lambda: 0.5, kappa: 0.002},
		{lambda: 200},
	} {
		got, ok := fitUSL(curveOf(256, want.throughput))
		if off := max(math.Abs(got.lambda/want.lambda-1), math.Abs(got.sigma-want.sigma), math.Abs(got.kappa-want.kappa), got.miss); !ok || off > 1e-6 {
			t.Errorf("fitted %+v, %v; want %+v", got, ok, want)
		}
	}
}

func TestFitHasNoNegativeTerm(t *testing.T) {
	got, ok := fitUSL(curveOf(64, func(n float64) float64 { return math.Pow(n, 1.3) }))
	if !ok || got.sigma < 0 || got.kappa < 0 || got.miss < poorFit {
		t.Errorf("a curve that scales better than linearly was fitted as %+v, %v", got, ok)
	}
}

func TestDescribeUSL(t *testing.T) {
	smooth := usl{lambda: 1000, sigma: 0.1, kappa: 0.001}.throughput
	tunetest.WantText(t, DescribeUSL(curveOf(64, smooth)), "σ = 0.1 ", "κ = 0.001", "peaks at 30")
	tunetest.WantText(t, DescribeUSL(curveOf(8, smooth)), "no peak")
	tunetest.WantText(t, DescribeUSL(curveOf(6, smooth)), "needs 6 points and there are 5")
	tunetest.WantText(t, DescribeUSL(curveOf(64, func(n float64) float64 { return min(n, 12) })), "fits poorly")
}
