package ledger

import (
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestSetAgreesWithBits(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func() (s Set, mask uint64) {
		for range r.IntN(12) {
			first, n := 1+r.Uint64N(55), r.Uint64N(6)
			s.Add(Range{first, first + n - 1})
			mask |= (1<<n - 1) << first
		}
		return s, mask
	}
	for range 2000 {
		a, aBits := random()
		b, bBits := random()
		var want Set
		for seq := range uint64(64) {
			if a.Has(seq) != (aBits>>seq&1 == 1) {
				t.Fatalf("%v is wrong about %d", a, seq)
			}
			if aBits&^bBits>>seq&1 == 1 {
				want.Add(Range{seq, seq})
			}
		}
		if got := a.Or(b).Len() + UpTo(a.Len()).Len(); got != uint64(bits.OnesCount64(aBits|bBits)+bits.OnesCount64(aBits)) {
			t.Fatalf("%v or %v = %v", a, b, a.Or(b))
		}
		if got := a.Minus(b); !reflect.DeepEqual(got, want) || got.Len()+a.And(b).Len() != a.Len() {
			t.Fatalf("%v minus %v = %v, want %v", a, b, got, want)
		}
	}
}

func TestFileStaysSmallAndOutlastsATornLine(t *testing.T) {
	const n = 50_000
	path := filepath.Join(t.TempDir(), "ledger")
	l := New(path, Entry{})
	defer l.Close(Entry{})
	for seq := uint64(2); seq < n; seq++ {
		l.Note(Entry{Gone: Of(seq)}) // before its sender has heard
		l.Note(Entry{Stored: Of(seq-1, seq, seq+1)})
	}
	data, err := os.ReadFile(path)
	if err != nil || len(data) > slack+200 {
		t.Fatalf("the file has %d bytes, error %v", len(data), err)
	}
	for tail, blind := range map[string]bool{"": false, "0123 {": false, "0123 {}\n": true} {
		if err := os.WriteFile(path+"2", append(data, tail...), 0o600); err != nil {
			t.Fatal(err)
		}
		if e := Read(path + "2"); e.Blind != blind || !reflect.DeepEqual(e.Stored.Minus(e.Gone), Of(1, n)) {
			t.Errorf("with %q at its end: blind is %v, and it expects %v", tail, e.Blind, e.Stored.Minus(e.Gone))
		}
	}
}
