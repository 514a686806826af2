package line

import (
	"io"
	"slices"
	"testing"
)

func TestSubmittersAreAnsweredByPriorityAndThenByAge(t *testing.T) {
	var l Line[string]
	for i, offer := range []string{"third", "first", "fourth", "second"} {
		l.Join(offer, i%2)
	}
	var order []string
	for s := l.Front(); s != nil; s = l.Front() {
		order = append(order, s.Offer)
		if l.Answer(s, nil); s.Waiting() || s.Offer != "" || len(s.Signal) != 1 {
			t.Errorf("after its answer a submitter is %+v", s)
		}
	}
	if want := []string{"first", "second", "third", "fourth"}; !slices.Equal(order, want) || l.Len() != 0 {
		t.Errorf("they were answered as %v, want %v", order, want)
	}
}

func TestPlaceIsReusedWithoutItsSignalUntilTheLineRests(t *testing.T) {
	var l Line[int]
	first := l.Join(1, 0)
	l.Answer(first, io.EOF)
	if err := l.Leave(first); err != io.EOF { //nolint:errorlint // the very one
		t.Errorf("the answer is %v", err)
	}
	second := l.Join(2, 0)
	if second != first || !second.Waiting() || len(second.Signal) != 0 {
		t.Errorf("the next submitter is %+v, want the same place, waiting and with no signal", second)
	}
	l.Answer(second, nil)
	if err := l.Leave(second); err != nil {
		t.Errorf("the second answer is %v", err)
	}
	if l.Rest(); l.Join(3, 0) == first {
		t.Error("the place was kept past Rest")
	}
}
