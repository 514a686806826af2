package span

import (
	"math/bits"
	"sync/atomic"
)

// tallyMarks is how many claims a cursor marks with a bit each.
const tallyMarks = 8

// A cursor counts the items that one goroutine has claimed, for others to read.
//
// Its atomic write is nearly all that a loop adds to the cost of an item, and
// setting a bit is the cheapest one, since it has no result. So the low bits are
// tally marks, and the bits above them count the full rows of marks.
type cursor struct{ word atomic.Uint64 }

// claim raises the count from n to n+1.
func (c *cursor) claim(n uint64) {
	if mark := n % tallyMarks; mark > 0 {
		c.word.Or(1 << mark)
	} else {
		c.word.Store(n/tallyMarks<<tallyMarks | 1)
	}
}

func (c *cursor) count() uint64 {
	word := c.word.Load()
	return word>>tallyMarks*tallyMarks + uint64(bits.Len64(word%(1<<tallyMarks)))
}

func (c *cursor) reset() { c.word.Store(0) }
