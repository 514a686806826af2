package span

import "testing"

func TestCursorCountsEveryClaim(t *testing.T) {
	for _, from := range []uint64{0, 1 << 32, 1 << 58} {
		var c cursor
		for n := from; n < from+5*tallyMarks; n++ {
			if c.claim(n); c.count() != n+1 {
				t.Fatalf("count %d after claim %d", c.count(), n)
			}
		}
		if c.reset(); c.count() != 0 {
			t.Errorf("count %d after a reset", c.count())
		}
	}
}
