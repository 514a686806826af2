package span

import "testing"

func TestThievesHalveWhatTheOwnerHasNotClaimed(t *testing.T) {
	var s Span
	s.Reset(10, 20)
	if !s.Claim(10) || !s.Claim(11) {
		t.Fatal("the owner was refused its first indexes")
	}
	for _, want := range [][2]uint64{{16, 20}, {14, 16}, {13, 14}, {12, 13}, {12, 12}} {
		if begin, end := s.Steal(); [2]uint64{begin, end} != want {
			t.Fatalf("stole [%d, %d), want %v", begin, end, want)
		}
	}
	if s.Claim(12) || s.Left() != 0 {
		t.Errorf("the owner got a stolen index, or %d are left", s.Left())
	}
	if s.Reset(3, 5); s.Next() != 3 || s.End() != 5 {
		t.Errorf("after a reset to [3, 5) it is [%d, %d)", s.Next(), s.End())
	}
}
