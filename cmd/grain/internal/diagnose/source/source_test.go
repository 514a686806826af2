package source_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
)

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLine(t *testing.T) {
	path := write(t, "a.go", "package a\r\n\tgo f()\r\n"+strings.Repeat("é", 500))
	for line, want := range map[int]string{0: "", 2: "go f()", 3: strings.Repeat("é", 160) + "…", 4: ""} {
		if got := source.Line(path, line); got != want {
			t.Errorf("line %d is %q, want %q", line, got, want)
		}
	}
	for _, path := range []string{write(t, "secrets.txt", "hunter2"), filepath.Join(t.TempDir(), "missing.go")} {
		if got := source.Line(path, 1); got != "" || source.Sharded(path, 1) || source.SelectSends(path, 1) {
			t.Errorf("%s was read: %q", path, got)
		}
	}
}

func TestClocks(t *testing.T) {
	for code, want := range map[string][2]bool{ // timer, ticker
		"\n<-done":                       {false, false},
		"\n<-time.After(d)":              {true, false},
		"t := time.NewTimer(d)\n<-t.C":   {true, false},
		"late := time.After(d)\n<-late":  {true, false},
		"t := time.NewTicker(d)\n<-t.C":  {false, true},
		"quota := time.Tick(d)\n<-quota": {false, true},
		"\n<-s.clock.C":                  {false, true},
		"\nselect {\ncase <-done:\ncase now := <-time.After(d):\n}":  {true, false},
		"\nselect {\ncase <-done:\n<-time.After(d)\ncase c <- 1:\n}": {false, false},
	} {
		timer, ticker := source.Clocks(write(t, "a.go", "package a; func f() { "+code+"\n}"), 2)
		if got := [2]bool{timer, ticker}; got != want {
			t.Errorf("%q: got %v, want %v", code, got, want)
		}
	}
}

func TestSharded(t *testing.T) {
	for code, want := range map[string]bool{
		"func f() { mu.Lock() }":                                    false,
		"func (c *Cache[K]) f() { v := c.m[k]; c.mu.RLock() }":      false,
		"func f() { c := &cache{m: map[int]int{}}; c.mu.Lock() }":   false,
		"func g() { s := all[0] }; func f(s *state) { s.Lock() }":   false,
		"func f() { locks[i%8].Lock() }":                            true,
		"func f() { s := &m.parts[h]; s.mu.Lock() }":                true,
		"func f() { s := m.shardFor(key); s.RLock() }":              true,
		"func (s *shard[K]) f() { s.mu.Lock(); defer s.mu.Unlock }": true,
	} {
		if got := source.Sharded(write(t, "a.go", "package a\n"+code), 2); got != want {
			t.Errorf("%s: got %v", code, got)
		}
	}
}
