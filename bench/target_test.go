package main

import (
	"strings"
	"testing"
)

func measured(name string, as role, m metric, values ...float64) *contender {
	c := &contender{name: name, role: as}
	for _, v := range values {
		c.samples = append(c.samples, sample{m: v})
	}
	return c
}

func TestCostTargets(t *testing.T) {
	r := &row{contenders: []*contender{
		measured(handSplitName, baseline, wallTime, 10, 500, 9),
		measured(plainLoop.name, aside, wallTime, 1),
		measured("slow", peer, wallTime, 400),
		measured("fast", peer, wallTime, 90, 110),
	}}
	for _, c := range []struct {
		target target
		ns     float64
		want   verdict
	}{
		{within(2, handSplitName), 20, met},
		{within(2, handSplitName), 21, missed},
		{fasterThan(4, "slow"), 100, met},
		{fasterThan(4, "slow"), 101, missed},
		{fasterThan(4, "absent"), 1, unjudged},
		{levelWithPeers, 104, met},
		{levelWithPeers, 106, missed},
		{aheadOfPeers, 99, met},
		{aheadOfPeers, 100, missed},
		{nearPlainLoop, 3001, met},
		{nearPlainLoop, 3002, missed},
	} {
		if _, got := c.target.judge(measured("grain", subject, wallTime, c.ns), r); got != c.want {
			t.Errorf("%s at %v ns: %s, want %s", c.target.text, c.ns, got, c.want)
		}
	}
}

func TestSizingTargets(t *testing.T) {
	r := &row{contenders: []*contender{
		measured(fixedName(64), baseline, successRate, 1000),
		measured(fixedName(12), baseline, successRate, 960),
		measured(fixedName(11), baseline, successRate, 940),
	}}
	for _, c := range []struct {
		rate, running float64
		want          verdict
	}{{850, 24, met}, {849, 24.1, missed}} {
		self := &contender{samples: []sample{{successRate: c.rate, meanRunning: c.running}}}
		for _, want := range []target{nearBestSize, fewRunning} {
			if _, got := want.judge(self, r); got != c.want {
				t.Errorf("%s with %v: %s, want %s", want.text, self.samples, got, c.want)
			}
		}
	}
}

// filledCatalog has the same made-up sample for every contender.
func filledCatalog() []*section {
	sections := catalog(sizes{})
	for _, s := range sections {
		for i, r := range s.rows {
			for _, c := range r.contenders {
				figures := sample{refusals: 0}
				for _, m := range s.metrics {
					figures[m] = float64(100 + i)
				}
				c.samples = []sample{figures}
			}
		}
	}
	return sections
}

func TestEveryTargetFindsWhatItComparesWith(t *testing.T) {
	got := summary(filledCatalog())
	if !strings.Contains(got, " 0 not judged") || !strings.Contains(got, "cost/pool/add, grain Pool: MISSED: 4× as fast as pond (1.00)") {
		t.Errorf("summary:\n%s", got)
	}
}
