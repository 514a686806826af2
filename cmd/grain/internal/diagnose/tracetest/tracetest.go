// Package tracetest builds up the events of a trace in made-up time, so that
// tests of what is seen in one do not depend on the machine.
package tracetest

import (
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
)

// Main is the main goroutine, which is running when a Trace begins.
const Main = trace.GoID(1)

// Nobody stands for a timer or the network as the cause of an event.
const Nobody = trace.NoGoroutine

// A Trace is the events so far. Its methods take a stack as frames from the
// innermost out, each either "FUNCTION FILE:LINE", or a function of the standard
// library, or "main.NAME:LINE" for a line of File.
type Trace struct {
	File string

	recorder *activity.Recorder
	now      trace.Time
	states   map[trace.GoID]trace.GoState
	last     trace.GoID
	pc       uint64 // an event's two stacks share one table of frames, by their PC
}

// New begins a trace. With no procs, it does not state their number.
func New(procs int) *Trace {
	t := &Trace{File: "/app/main.go", recorder: activity.NewRecorder(), states: map[trace.GoID]trace.GoState{}}
	if procs > 0 {
		add(t, trace.EventMetric, Nobody, trace.NoStack, trace.Metric{Name: "/sched/gomaxprocs:threads", Value: trace.Uint64Value(uint64(procs))})
	}
	t.Old(trace.GoRunning)
	return t
}

func add[T trace.EventDetails](t *Trace, kind trace.EventKind, by trace.GoID, stack trace.Stack, details T) {
	event, err := trace.MakeEvent(trace.EventConfig[T]{Time: t.now, Kind: kind, Goroutine: by, Stack: stack, Details: details})
	if err != nil {
		panic(err)
	}
	t.recorder.Add(&event)
}

func (t *Trace) stack(frames []string) trace.Stack {
	if len(frames) == 0 {
		return trace.NoStack
	}
	var stack []trace.StackFrame
	for _, frame := range frames {
		frame, line, _ := strings.Cut(frame, ":")
		function, file, _ := strings.Cut(frame, " ")
		folder, name := path.Split(function)
		pkg, _, _ := strings.Cut(name, ".")
		if file == "" && pkg == "main" {
			file = t.File
		} else if file == "" {
			file = "/goroot/src/" + folder + pkg + "/file.go"
		}
		n, _ := strconv.ParseUint(line, 10, 32)
		t.pc++
		stack = append(stack, trace.StackFrame{PC: t.pc, Func: function, File: file, Line: n})
	}
	return trace.MakeStack(stack)
}

func (t *Trace) move(g, by trace.GoID, to trace.GoState, reason string, stack, entry []string) {
	change := trace.MakeGoStateTransition(g, t.states[g], to)
	change.Reason, change.Stack = reason, t.stack(entry)
	add(t, trace.EventStateTransition, by, t.stack(stack), change)
	if t.states[g] = to; to == trace.GoNotExist {
		delete(t.states, g)
	}
}

// Pass lets time go by.
func (t *Trace) Pass(d time.Duration) { t.now += trace.Time(d) }

// Generation begins the next part of the trace.
func (t *Trace) Generation() { add(t, trace.EventSync, Nobody, trace.NoStack, trace.Sync{}) }

// Old tells of a goroutine that is older than the trace.
func (t *Trace) Old(state trace.GoState, stack ...string) trace.GoID {
	t.last++
	t.move(t.last, Nobody, state, "", stack, stack)
	return t.last
}

// Go has parent start a goroutine in the function entry.
func (t *Trace) Go(parent trace.GoID, entry string, stack ...string) trace.GoID {
	t.last++
	t.states[t.last] = trace.GoNotExist
	t.move(t.last, parent, trace.GoRunnable, "", stack, []string{entry})
	return t.last
}

// Run runs a runnable or running goroutine for d.
func (t *Trace) Run(g trace.GoID, d time.Duration) {
	if t.states[g] != trace.GoRunning {
		t.move(g, Nobody, trace.GoRunning, "", nil, nil)
	}
	t.Pass(d)
}

// Block has g block, for one of the runtime's reasons.
func (t *Trace) Block(g trace.GoID, reason string, stack ...string) {
	t.Run(g, 0)
	t.move(g, g, trace.GoWaiting, reason, stack, nil)
}

// Wake makes g runnable. The stack is the waker's.
func (t *Trace) Wake(g, waker trace.GoID, stack ...string) {
	t.move(g, waker, trace.GoRunnable, "", stack, nil)
}

// Syscall has g make a system call that takes no time.
func (t *Trace) Syscall(g trace.GoID, stack ...string) {
	t.Run(g, 0)
	t.move(g, g, trace.GoSyscall, "", stack, nil)
	t.move(g, g, trace.GoRunning, "", nil, nil)
}

// Call has g begin a system call, which lasts until it next runs.
func (t *Trace) Call(g trace.GoID, stack ...string) {
	t.Run(g, 0)
	t.move(g, g, trace.GoSyscall, "", stack, stack)
}

// Proc starts a proc, or stops it. Goroutines run on proc 0.
func (t *Trace) Proc(id trace.ProcID, from, to trace.ProcState) {
	add(t, trace.EventStateTransition, Nobody, trace.NoStack, trace.MakeProcStateTransition(id, from, to))
}

// End has g return.
func (t *Trace) End(g trace.GoID) {
	t.Run(g, 0)
	t.move(g, g, trace.GoNotExist, "", nil, nil)
}

// Finish ends the trace now.
func (t *Trace) Finish() *activity.Activity {
	t.move(Main, Nobody, t.states[Main], "", nil, nil)
	return t.recorder.Finish()
}
