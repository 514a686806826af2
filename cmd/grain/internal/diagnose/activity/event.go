package activity

import (
	"slices"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// An event is what a Recorder needs of one in the trace. It refers to nothing of
// the reader's, so another goroutine can take it while the reader goes on.
type event struct {
	kind     eventKind
	from, to trace.GoState
	op       stack.Op // that the goroutine blocks on
	time     trace.Time
	g        trace.GoID // whose state changes
	by       trace.GoID // who changes it
	proc     trace.ProcID
	stack    *stack.Summary // g's
	byStack  *stack.Summary
	value    uint64
}

type eventKind uint8

const (
	ignored eventKind = iota
	goroutineChanged
	procStarted
	procStopped
	procsChanged
	heapChanged
)

// stacks sums up each stack of a generation of the trace once.
type stacks struct {
	*stack.Summarizer
	known map[trace.Stack]*stack.Summary
}

func (c *stacks) get(handle trace.Stack) *stack.Summary {
	if handle == trace.NoStack {
		return stack.None
	}
	s := c.known[handle]
	if s == nil {
		var frames []stack.Place
		for f := range handle.Frames() {
			frames = append(frames, stack.Place{File: f.File, Line: int(f.Line), Function: f.Func})
		}
		s = c.Sum(slices.Clip(frames))
		c.known[handle] = s
	}
	return s
}

func (c *stacks) decode(e *trace.Event) event {
	switch e.Kind() {
	case trace.EventSync:
		clear(c.known) // its keys would keep the last generation's tables alive
	case trace.EventMetric:
		c.get(e.Stack()) // the first of a trace shows where GOROOT is
		switch m := e.Metric(); m.Name {
		case "/sched/gomaxprocs:threads":
			return event{kind: procsChanged, time: e.Time(), value: m.Value.Uint64()}
		case "/memory/classes/heap/objects:bytes":
			return event{kind: heapChanged, time: e.Time(), value: m.Value.Uint64()}
		}
	case trace.EventStateTransition:
		t := e.StateTransition()
		if t.Resource.Kind == trace.ResourceGoroutine {
			out := event{kind: goroutineChanged, time: e.Time(), g: t.Resource.Goroutine(), by: e.Goroutine(), proc: e.Proc(), stack: c.get(t.Stack)}
			out.from, out.to = t.Goroutine()
			if out.from == trace.GoNotExist || out.from == trace.GoWaiting {
				out.byStack = c.get(e.Stack())
			}
			if out.to == trace.GoWaiting {
				out.op = out.stack.BlockedOn(t.Reason)
			}
			return out
		}
		if _, to := t.Proc(); to == trace.ProcIdle {
			return event{kind: procStopped, time: e.Time(), proc: t.Resource.Proc()}
		}
		return event{kind: procStarted, time: e.Time(), proc: t.Resource.Proc()}
	}
	return event{}
}
