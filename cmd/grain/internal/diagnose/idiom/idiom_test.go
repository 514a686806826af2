package idiom

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

var program = sync.OnceValue(func() *source.Program { return source.Open("testdata", nil) })

// eachMark holds what answer says of each line that has a comment "// KEY: WANT" against that.
func eachMark(t *testing.T, key string, answer func(*Line) string) {
	t.Setenv("GOWORK", "off")
	file, _ := filepath.Abs("testdata/idioms.go")
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	marks := 0
	for i, line := range strings.Split(string(text), "\n") {
		if _, want, ok := strings.Cut(line, "// "+key+": "); ok {
			marks++
			if got := strings.Join(strings.Fields(answer(At(program(), stack.Place{File: file, Line: i + 1}))), " "); got != want {
				t.Errorf("line %d: got %q, want %q", i+1, got, want)
			}
		}
	}
	if marks == 0 {
		t.Fatal("no line is marked", key)
	}
	answer(nil) // it must not panic
}

func TestClocks(t *testing.T) {
	eachMark(t, "clock", func(l *Line) string {
		timer, ticker := l.Clocks()
		return fmt.Sprintf("timer=%t ticker=%t sends=%t", timer, ticker, l.Sends())
	})
}

func TestLocks(t *testing.T) {
	eachMark(t, "lock", func(l *Line) string {
		lock, ok := l.Lock()
		if !ok {
			return "none"
		}
		return fmt.Sprintf("%s, %d up, sharded=%t", lock.Name, l.place.Line-lock.Line, lock.Sharded())
	})
	eachMark(t, "hoist", func(l *Line) string {
		lock, _ := l.Lock()
		work, moved := lock.Work(nil)
		return "(" + work + ") " + moved
	})
}

func TestLoops(t *testing.T) {
	eachMark(t, "loop", func(l *Line) string {
		for _, loop := range l.Loops() {
			switch {
			case loop.Carried != "":
				return "needs " + loop.Carried
			case loop.Items:
				return "independent"
			}
		}
		return "unknown"
	})
	eachMark(t, "remembers", func(l *Line) string { return cmp.Or(l.Remembers(), "nothing") })
}

func TestSpins(t *testing.T) {
	eachMark(t, "spin", func(l *Line) string {
		s, ok := l.Spin(nil)
		if !ok {
			return "none"
		}
		return map[Cause]string{BareDefault: "default", BusyWait: "busy", Closed: "closed"}[s.Cause] + " " + s.What
	})
}

func TestSpawns(t *testing.T) {
	eachMark(t, "plain", func(l *Line) string { return l.Spawn().Plain() })
	eachMark(t, "bounded", func(l *Line) string { return l.Spawn().Bounded("8") })
	eachMark(t, "workers", func(l *Line) string {
		count, code := l.Spawn().Workers(8)
		return count + ": " + code
	})
}

// Every question is asked of every line of a real package, to show that none panics.
func TestAnyLine(t *testing.T) {
	for _, name := range []string{"../../child/child.go", "testdata/idioms.go"} {
		file, _ := filepath.Abs(name)
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		p, known := source.Open(filepath.Dir(file), nil), 0
		if strings.HasPrefix(name, "testdata") {
			t.Setenv("GOWORK", "off")
		}
		for i := range strings.Count(string(text), "\n") {
			l := At(p, stack.Place{File: file, Line: i + 1})
			if l != nil {
				known++
			}
			lock, _ := l.Lock()
			lock.Work(nil)
			lock.Sharded()
			l.Channel()
			l.Clocks()
			l.Remembers()
			l.Spin(l)
			l.Receiver("sync")
			l.Spawn().Plain()
			l.Spawn().Bounded("1")
			l.Spawn().Workers(1)
			for _, loop := range l.Loops() {
				loop.Together(1)
			}
		}
		if known == 0 {
			t.Errorf("%s was not loaded", name)
		}
	}
}
