package runner

import (
	"cmp"
	"slices"
	"time"
)

// A Schedule says how a run spends its time.
type Schedule struct {
	Rounds     int           // in the first batch
	MoreRounds int           // the most in the second batch
	Allowance  time.Duration // for each Extra case
	Budget     time.Duration // the second batch takes only what is left of this
	Reserve    time.Duration // beyond Budget, for urgent questions
	Limit      time.Duration // on a machine too slow for this, cases get fewer samples
	Patience   time.Duration // a child has this, and thirty times its Cost, to answer
}

// fewestMore is the shortest second batch. The interval of 7 rounds runs from the
// least to the greatest, so one stray sample leaves a claim open; that of 10 can
// spare one at each end.
const fewestMore = 3

// urgentRounds is how many more rounds an urgent question gets ahead of the others.
const urgentRounds = 3 * fewestMore

// A tally is a case and what has become of it so far.
type tally struct {
	*Case
	samples int
	spent   time.Duration
	longest time.Duration // of the samples
	limit   int           // its last round
	dropped bool          // skipped or failed
	want    *uint64
}

// cost is the expected time of one more sample. It leaves out the longest so
// far: lost rounds cannot be made up, so a passing disturbance must not make
// the run give them up.
func (t *tally) cost() time.Duration {
	switch t.samples {
	case 0:
		return max(t.Cost, time.Millisecond)
	case 1:
		return t.spent
	}
	return (t.spent - t.longest) / time.Duration(t.samples-1)
}

// record counts a sample.
func (t *tally) record(took time.Duration) {
	t.samples++
	t.spent += took
	t.longest = max(t.longest, took)
}

// remaining is the number of samples that the case is still due.
func (t *tally) remaining(s Schedule) int {
	if t.dropped {
		return 0
	}
	limit := t.limit
	if t.Priority == Extra {
		limit = min(limit, max(1, int(s.Allowance/t.cost())))
	}
	return max(0, limit-t.samples)
}

// planSecondBatch raises the limits of the cases that open questions need, as
// far as the time left allows. Every size is fixed here, before any of the new
// samples is seen: stopping on a good result would void the confidence level.
func (s Schedule) planSecondBatch(open [][]*tally, left time.Duration) {
	// price is what it would add to take every case of a question to a round.
	price := func(question []*tally, round int) (sum time.Duration) {
		for _, t := range question {
			sum += time.Duration(max(0, round-t.limit)) * t.cost()
		}
		return sum
	}
	slices.SortStableFunc(open, func(a, b []*tally) int {
		return cmp.Compare(price(a, s.Rounds+1), price(b, s.Rounds+1))
	})
	for round := s.Rounds + fewestMore; round <= s.Rounds+s.MoreRounds; round++ {
		open = slices.DeleteFunc(open, func(question []*tally) bool {
			cost := price(question, round)
			if cost > left {
				return true
			}
			left -= cost
			for _, t := range question {
				t.limit = max(t.limit, round)
			}
			return false
		})
	}
}

// shed takes samples off the plan until the rest fit in the time left, and
// returns the cases that lost any. It looks at costs and never at results.
//
// The costliest go first, which saves the most claims, and Key cases last.
// Every repeated case keeps one sample, until the time is up.
func (s Schedule) shed(all []*tally, left time.Duration) (cut []*tally) {
	due := func(t *tally) time.Duration { return time.Duration(t.remaining(s)) * t.cost() }
	timeUp := left <= 0
	for _, t := range all {
		left -= due(t)
	}
	turn := map[Priority]int{Extra: 0, Once: 0, Key: 1}
	for _, t := range slices.SortedStableFunc(slices.Values(all), func(a, b *tally) int {
		return cmp.Or(cmp.Compare(turn[a.Priority], turn[b.Priority]), cmp.Compare(due(b), due(a)))
	}) {
		if left >= 0 {
			break
		}
		before := due(t)
		if t.limit = t.samples; t.Priority != Once && !timeUp {
			t.limit = max(t.limit, 1)
		}
		if saved := before - due(t); saved > 0 {
			left, cut = left+saved, append(cut, t)
		}
	}
	return cut
}
