package runner

import (
	"slices"
	"testing"
	"time"
)

// sampled is a case that has had some of its 7 rounds, each taking cost seconds.
func sampled(priority Priority, samples int, cost time.Duration) *tally {
	t := &tally{Case: &Case{Priority: priority}, limit: 7}
	for range samples {
		t.record(cost * time.Second)
	}
	return t
}

func limits(all []*tally) (limits []int) {
	for _, t := range all {
		limits = append(limits, t.limit)
	}
	return limits
}

func TestSheddingSparesCheapKeyCasesLongest(t *testing.T) {
	s := Schedule{Rounds: 7, Allowance: time.Hour}
	for left, want := range map[time.Duration][]int{
		78: {7, 7, 7},
		77: {7, 7, 1},
		65: {7, 1, 1},
		5:  {1, 1, 1},
	} {
		all := []*tally{sampled(Key, 1, 1), sampled(Key, 1, 10), sampled(Extra, 1, 2)}
		s.shed(all, left*time.Second)
		if got := limits(all); !slices.Equal(got, want) {
			t.Errorf("with %d s left the cases end after rounds %v, want %v", left, got, want)
		}
	}
}

func TestOneSlowSampleCostsNoRounds(t *testing.T) {
	unlucky := sampled(Key, 1, 30)
	unlucky.record(time.Second)
	if cut := (Schedule{Rounds: 7}).shed([]*tally{unlucky}, 5*time.Second); len(cut) > 0 {
		t.Errorf("five samples of 1 s were cut to end after round %d", unlucky.limit)
	}
}

func TestTheSecondBatchIsAWholeLookOrNone(t *testing.T) {
	s := Schedule{Rounds: 7, MoreRounds: 10}
	for left, want := range map[time.Duration][]int{
		2:    {7, 7},
		8:    {15, 7},
		33:   {10, 10},
		77:   {14, 14},
		1000: {17, 17},
	} {
		all := []*tally{sampled(Key, 7, 1), sampled(Key, 7, 10)}
		s.planSecondBatch([][]*tally{all[1:], all[:1]}, left*time.Second)
		if got := limits(all); !slices.Equal(got, want) {
			t.Errorf("with %d s left the cases end after rounds %v, want %v", left, got, want)
		}
	}
}
