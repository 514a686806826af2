package ledger

import (
	"math"
	"slices"
	"sort"
)

// A Set holds sequence numbers, as sorted ranges that neither overlap nor touch.
// Each range is its first and its last number.
type Set [][2]uint64

// Of returns the set of the given numbers.
func Of(seqs ...uint64) (s Set) {
	for _, seq := range seqs {
		s.Add(seq, seq)
	}
	return s
}

// UpTo returns the numbers from 1 to last.
func UpTo(last uint64) (s Set) {
	s.Add(1, last)
	return s
}

// Add adds the numbers from first to last. It ignores 0, which no message has.
func (s *Set) Add(first, last uint64) {
	if first = max(first, 1); first > last {
		return
	}
	i := sort.Search(len(*s), func(i int) bool { return (*s)[i][1] >= first-1 })
	j := i
	for ; j < len(*s) && (*s)[j][0]-1 <= last; j++ {
		first, last = min(first, (*s)[j][0]), max(last, (*s)[j][1])
	}
	*s = slices.Replace(*s, i, j, [2]uint64{first, last})
}

// AddAll adds the numbers of other.
func (s *Set) AddAll(other Set) {
	for _, r := range other {
		s.Add(r[0], r[1])
	}
}

// Has reports whether seq is in the set.
func (s Set) Has(seq uint64) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i][1] >= seq })
	return i < len(s) && s[i][0] <= seq
}

// Minus returns the numbers of s that other does not have.
func (s Set) Minus(other Set) (rest Set) {
next:
	for _, r := range s {
		for ; len(other) > 0 && other[0][0] <= r[1]; other = other[1:] {
			rest.Add(r[0], other[0][0]-1)
			if other[0][1] >= r[1] {
				continue next
			}
			r[0] = max(r[0], other[0][1]+1)
		}
		rest.Add(r[0], r[1])
	}
	return rest
}

// And returns the numbers that both sets have.
func (s Set) And(other Set) Set { return s.Minus(s.Minus(other)) }

// Or returns the numbers that either set has.
func (s Set) Or(other Set) Set { return all.Minus(all.Minus(s).Minus(other)) }

var all = UpTo(math.MaxUint64 - 1)

// Len returns how many numbers the set has.
func (s Set) Len() (n uint64) {
	for _, r := range s {
		n += r[1] - r[0] + 1
	}
	return n
}
