package curve

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	minFitPoints = 6   // twice the number of coefficients
	poorFit      = 0.1 // a fit that misses a point by more than this share is poor
)

// USLMethod tells a reader how the fit is made.
const USLMethod = "The Universal Scalability Law (Neil Gunther) models throughput at concurrency N as " +
	"λN / (1 + σ(N−1) + κN(N−1)), where σ is the cost of contention and κ that of keeping shared state coherent. " +
	"It is fitted by least squares on relative error, and called poor if it misses a point by over 10%. " +
	"The advice comes from the measured points, never from the fit."

// A usl is the Universal Scalability Law, fitted to a curve.
type usl struct {
	lambda, sigma, kappa float64
	miss                 float64 // the largest error at a point, as a share of its throughput
}

func (u usl) throughput(n float64) float64 {
	return u.lambda * n / (1 + u.sigma*(n-1) + u.kappa*n*(n-1))
}

// fitUSL reports false if the curve has too few points or no fit.
//
// N/throughput is linear in 1, N−1 and N(N−1), so no search is needed. Neither
// σ nor κ may be negative: it fits with each of them present and absent, and
// keeps the best fit that has no negative term.
func fitUSL(c Curve) (usl, bool) {
	if len(c) < minFitPoints {
		return usl{}, false
	}
	var best usl
	least := math.Inf(1)
	for _, terms := range [][]int{{0}, {0, 1}, {0, 2}, {0, 1, 2}} {
		u, ok := solveUSL(c, terms)
		if !ok {
			continue
		}
		var squares float64
		for _, p := range c {
			miss := math.Abs(u.throughput(float64(p.Count))/p.Rate.Median - 1)
			squares += miss * miss
			u.miss = max(u.miss, miss)
		}
		if squares < least {
			best, least = u, squares
		}
	}
	return best, !math.IsInf(least, 1)
}

func solveUSL(c Curve, terms []int) (usl, bool) {
	// Each row is divided by its own N/throughput, which makes errors relative.
	rows, ones := mat.NewDense(len(c), len(terms), nil), mat.NewVecDense(len(c), nil)
	for i, p := range c {
		n := float64(p.Count)
		basis := [...]float64{1, n - 1, n * (n - 1)}
		for j, term := range terms {
			rows.Set(i, j, basis[term]*p.Rate.Median/n)
		}
		ones.SetVec(i, 1)
	}
	var solution mat.VecDense
	if err := solution.SolveVec(rows, ones); err != nil {
		return usl{}, false
	}
	var k [3]float64
	for j, term := range terms {
		k[term] = solution.AtVec(j)
	}
	return usl{lambda: 1 / k[0], sigma: k[1] / k[0], kappa: k[2] / k[0]}, k[0] > 0 && k[1] >= 0 && k[2] >= 0
}

// DescribeUSL says what the law makes of a curve, and whether to believe it.
func DescribeUSL(c Curve) string {
	const law = "The Universal Scalability Law "
	u, ok := fitUSL(c)
	switch {
	case len(c) < minFitPoints:
		return fmt.Sprintf(law+"was not fitted, because it needs %d points and there are %d.", minFitPoints, len(c))
	case !ok:
		return law + "does not fit these points."
	case u.miss > poorFit:
		return fmt.Sprintf(law+"fits poorly and misses a point by %.0f%%, so do not use it to predict. "+
			"A hard limit, such as a number of cores or slots, bends the curve more sharply than the law can. Noise also spoils the fit.", 100*u.miss)
	}
	text := fmt.Sprintf(law+"fits every point within %.0f%%, with contention σ = %.3g and coherence κ = %.2g. ", math.Ceil(100*u.miss), u.sigma, u.kappa)
	// A peak far past the last point would rest on a κ that is mostly noise.
	switch peak := math.Sqrt((1 - u.sigma) / u.kappa); {
	case u.sigma*closeEnough >= 1:
		return text + "According to the fit, concurrency gains nothing."
	case peak > 2*float64(c[len(c)-1].Count):
		return text + "It has no peak near the range measured."
	default:
		peak = max(1, math.Round(peak))
		return text + fmt.Sprintf("It peaks at %.0f, with %s.", peak, report.Format(u.throughput(peak), "op/s"))
	}
}

// series draws the fit from one count to another, for a logarithmic axis.
func (u usl) series(from, to int) report.Series {
	const segments = 48
	s := report.Series{Name: "scalability law", Style: report.Fitted}
	if u.miss > poorFit {
		s.Name += " (poor fit)"
	}
	for i := range segments + 1 {
		n := float64(from) * math.Pow(float64(to)/float64(from), float64(i)/segments)
		s.Points = append(s.Points, report.Point{X: n, Y: result.Summary{Median: u.throughput(n)}})
	}
	return s
}
