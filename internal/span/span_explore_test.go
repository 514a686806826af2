//go:build explore

//explore:const tallyMarks = 2

package span

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/internal/explore"
)

// A shared is a span as a loop uses it, and how often each index has been taken.
type shared struct {
	mu    sync.Mutex
	span  Span
	taken []int
}

func newShared(n uint64) *shared {
	s := &shared{taken: make([]int, n)}
	s.span.Init(n)
	return s
}

// own claims indexes until none is left, and calls task for each.
func (s *shared) own(task func()) {
	for i, more := uint64(0), true; more; {
		for ; s.span.Claim(i); i++ {
			s.taken[i]++
			task()
		}
		s.mu.Lock()
		s.span.Reset(i, s.span.End())
		more = s.span.Left() > 0
		s.mu.Unlock()
	}
}

func (s *shared) steal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, end := s.span.Steal(); i < end; i++ {
		s.taken[i]++
	}
}

func (s *shared) check() {
	for i, times := range s.taken {
		explore.Assert(times == 1, "index %d was taken %d times", i, times)
	}
}

func TestEachIndexGoesToTheOwnerOrTheThief(t *testing.T) {
	explore.All(t, func() {
		s := newShared(uint64(1 + explore.Choose(5)))
		explore.Together(func() { s.own(func() {}) }, s.steal)
		s.check()
	})
}

func TestEachIndexGoesToOneOfTwoThieves(t *testing.T) {
	explore.All(t, func() {
		s := newShared(3)
		explore.Together(func() { s.own(func() {}) }, s.steal, s.steal)
		s.check()
	})
}

func TestAllCanBeStolenFromAnOwnerThatIsStuck(t *testing.T) {
	explore.All(t, func() {
		s, robbed := newShared(4), make(chan struct{})
		var ran atomic.Int32
		explore.Together(func() {
			s.own(func() {
				ran.Add(1)
				<-robbed
			})
		}, func() {
			for range 3 {
				s.steal()
			}
			close(robbed)
		})
		explore.Assert(ran.Load() <= 1, "%d indexes waited behind the first", ran.Load()-1)
		s.check()
	})
}
