package sim

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
)

// A Trace is the steps of one run, for people.
type Trace struct {
	Steps   []string
	pending map[int]string // what each goroutine is about to do
}

// Pending says where each goroutine stood when the run failed.
func (t *Trace) Pending() (lines []string) {
	for _, id := range slices.Sorted(maps.Keys(t.pending)) {
		lines = append(lines, t.pending[id])
	}
	return lines
}

// arrive notes that a goroutine has come to op, which is empty just after a write.
func (t *Trace) arrive(id int, op string) {
	if op == "" {
		return
	}
	if t.pending == nil {
		t.pending = map[int]string{}
	}
	t.pending[id] = fmt.Sprintf("g%d %-14s %s", id, op, callSite())
}

func (t *Trace) proceed(id int) {
	if line, ok := t.pending[id]; ok {
		t.Steps = append(t.Steps, line)
		delete(t.pending, id)
	}
}

// callSite gives the innermost callers that are code under test.
func callSite() string {
	var pcs [16]uintptr
	var sites []string
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for more := true; more && len(sites) < 3; {
		var frame runtime.Frame
		frame, more = frames.Next()
		dir := path.Base(path.Dir(frame.File))
		if dir != "sim" && dir != "iter" && dir != "runtime" {
			sites = append(sites, fmt.Sprintf("%s/%s:%d", dir, path.Base(frame.File), frame.Line))
		}
	}
	return strings.Join(sites, " < ")
}
