package runner

import (
	"slices"
	"testing"
	"time"
)

// sampled is a case that has had some of its 7 rounds, each taking cost seconds.
func sampled(priority Priority, samples int, cost time.Duration) *tally {
	return &tally{Case: &Case{Priority: priority}, samples: samples, spent: time.Duration(samples) * cost * time.Second, limit: 7}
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

func TestTheSecondBatchIsAWholeLookOrNone(t *testing.T) {
	s := Schedule{Rounds: 7, MoreRounds: 10}
	for left, want := range map[time.Duration][]int{
		6:    {7, 7},
		8:    {15, 7},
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
