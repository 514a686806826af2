// Package span is a range of indexes that one goroutine counts through, and
// that others can steal from.
//
// A counter shared by all workers would cost a contended write for each index,
// and fixed batches would trap indexes behind one that blocks. A span costs one
// write that nobody else makes, and can be halved even while its owner is stuck.
package span

import "sync/atomic"

// A Span has one owner, who calls Claim with no lock. All else needs a lock
// that the owner and the thieves share.
type Span struct {
	claimed    cursor        // the owner raises it before each index
	stolen     atomic.Uint64 // how many indexes thieves have taken from the top
	begin, end uint64        // the owner sets them
}

// Init makes a zero Span [0, n), before it is shared.
func (s *Span) Init(n uint64) { s.end = n }

// Reset makes the span [begin, end). Only the owner may call it.
func (s *Span) Reset(begin, end uint64) {
	s.begin, s.end = begin, end
	s.claimed.reset()
	s.stolen.Store(0)
}

// Begin returns the first index.
func (s *Span) Begin() uint64 { return s.begin }

// End returns where the span ends, now that thieves have had their share.
func (s *Span) End() uint64 { return s.end - s.stolen.Load() }

// Next returns the first index that the owner has not claimed.
func (s *Span) Next() uint64 { return s.begin + s.claimed.count() }

// Claim reports whether i, the next index, is the owner's to run. A thief may
// still give back an index that was refused: after false, the owner takes the
// lock and resets the span to [i, End).
func (s *Span) Claim(i uint64) bool {
	s.claimed.claim(i - s.begin)
	return i < s.End()
}

// Left returns how many indexes nobody has claimed.
func (s *Span) Left() uint64 {
	end := s.End()
	return end - min(s.Next(), end)
}

// Steal cuts off the upper half of what is left, which may turn out empty.
//
// The owner raises Next and then reads End; the thief lowers End and then reads
// Next. So if both want one index, at least one of them sees it, and the thief yields.
func (s *Span) Steal() (begin, end uint64) { return s.cut((s.Left() + 1) / 2) }

// Recall is Steal for all that is left.
func (s *Span) Recall() (begin, end uint64) { return s.cut(s.Left()) }

func (s *Span) cut(n uint64) (begin, end uint64) {
	end = s.End()
	begin = end - n
	s.stolen.Store(s.end - begin)
	if next := s.Next(); next > begin {
		begin = min(next, end)
		s.stolen.Store(s.end - begin)
	}
	return begin, end
}
