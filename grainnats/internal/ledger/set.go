package ledger

import (
	"math"
	"slices"
	"sort"
)

// A Range is its first and its last number.
type Range [2]uint64

// A Set holds sequence numbers, as sorted ranges that neither overlap nor touch.
type Set []Range

var all = Set{{1, math.MaxUint64 - 1}}

// Of returns the set of the given numbers.
func Of(seqs ...uint64) (s Set) {
	for _, seq := range slices.Sorted(slices.Values(seqs)) {
		s.Add(Range{seq, seq})
	}
	return s
}

// UpTo returns the numbers from 1 to last.
func UpTo(last uint64) Set { return all.Minus(Set{{last + 1, math.MaxUint64}}) }

// Add adds the numbers of the ranges. It ignores 0, which no message has.
func (s *Set) Add(ranges ...Range) {
	for _, r := range ranges {
		if r[0] = max(r[0], 1); r[0] > r[1] {
			continue
		}
		i := sort.Search(len(*s), func(i int) bool { return (*s)[i][1] >= r[0]-1 })
		j := i
		for ; j < len(*s) && (*s)[j][0]-1 <= r[1]; j++ {
			r = Range{min(r[0], (*s)[j][0]), max(r[1], (*s)[j][1])}
		}
		*s = slices.Replace(*s, i, j, r)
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
			rest.Add(Range{r[0], other[0][0] - 1})
			if other[0][1] >= r[1] {
				continue next
			}
			r[0] = max(r[0], other[0][1]+1)
		}
		rest.Add(r)
	}
	return rest
}

// And returns the numbers that both sets have.
func (s Set) And(other Set) Set { return s.Minus(s.Minus(other)) }

// Or returns the numbers that either set has.
func (s Set) Or(other Set) Set { return all.Minus(all.Minus(s).Minus(other)) }

// Len returns how many numbers the set has.
func (s Set) Len() (n uint64) {
	for _, r := range s {
		n += r[1] - r[0] + 1
	}
	return n
}
