package waitfor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// Crowd is how many goroutines must gather at a line before that alone means something.
	Crowd = 20
	// AWhile is longer than a busy scheduler takes to get round to a goroutine.
	AWhile = 100 * time.Millisecond
	// long is a wait that no healthy lock has.
	long = 5 * AWhile
	// spread is the share of a trace over which a pile must have grown. Idle workers arrive all at once.
	spread = 0.2
)

// A History is what a trace, an earlier dump or the runtime's clock says of a node.
type History struct {
	Waited time.Duration // the longest that one has been blocked, as far as is known
	// Stalled says that one has been blocked for a while, and for longer than any
	// that got through at the line. Long says that this is no mere hiccup.
	Stalled, Long bool

	Piled   bool // ever more have come, and stay
	Grown   int  // how many came during the trace, or between the first dump and the last
	Change  int  // of their count, from the first dump to the last
	Unmoved int  // how many are at the same place in both dumps

	Sample *activity.Survivor // one of them, if the trace has any
}

func (g *Graph) recall(dumps []*snapshot.Snapshot, trace *activity.Activity) {
	earlier := map[string]*snapshot.Bucket{}
	if len(dumps) > 1 {
		for _, b := range dumps[0].Buckets {
			earlier[b.Key()] = cmp.Or(earlier[b.Key()], b)
		}
	}
	for _, n := range g.Nodes {
		if len(dumps) > 1 && !dumps[0].Partial {
			n.compare(cmp.Or(earlier[n.Key()], new(snapshot.Bucket)))
		}
		if trace != nil && trace.Duration > 0 {
			n.follow(trace)
		}
		if n.Minutes > 0 {
			n.Waited, n.Stalled, n.Long = max(n.Waited, time.Duration(n.Minutes)*time.Minute), true, true
		}
	}
}

func (n *Node) compare(before *snapshot.Bucket) {
	here := map[int64]bool{}
	for _, m := range n.Members {
		here[m.ID] = true
	}
	for _, m := range before.Members {
		if here[m.ID] {
			n.Unmoved++
		}
	}
	n.Change = n.Count - before.Count
	n.Grown = n.Change
	// Of a large bucket only some are known by ID, and a profile has none.
	stayed := 10*n.Unmoved >= 9*len(before.Members) || n.Count > len(n.Members)
	n.Piled = n.Grown >= Crowd && before.Count > 0 && stayed
	n.Long = n.Unmoved > 0 && n.Unmoved == len(before.Members) && n.Parked()
	n.Stalled = n.Long
}

// follow reads the history of the members from a trace, which overrules two dumps.
func (n *Node) follow(trace *activity.Activity) {
	var births []time.Duration
	for _, m := range n.Members {
		s, ok := trace.Survivors[m.ID]
		if !ok {
			continue
		}
		if n.Sample == nil {
			n.Sample, n.Stalled, n.Long = &s, false, false
		}
		overdue := false
		if s.Wait != nil && n.Op != stack.Other && (s.Stack.Inner == nil || n.Stack.Inner != nil && s.Stack.Inner.Line == n.Stack.Inner.Line) {
			waited := trace.Duration - s.Since
			// A few late replies say nothing of the many that have had none.
			overdue = waited > 2*s.Wait.Longest || 10*s.Wait.Count < n.Count
			n.Waited = max(n.Waited, waited)
			n.Stalled = n.Stalled || overdue && waited >= AWhile
			n.Long = n.Long || overdue && waited >= long
		}
		if !s.Old && (overdue || 10*s.Group.Ended < s.Group.Started) {
			births = append(births, s.Born)
		}
	}
	if n.Sample == nil {
		return
	}
	n.Piled = n.Piled && 10*n.Sample.Group.Ended <= n.Sample.Group.Started
	n.Grown = max(n.Grown, len(births)*n.Count/len(n.Members))
	if len(births) >= Crowd {
		slices.Sort(births)
		tenth := len(births) / 10 // workers take a moment to start
		span := (births[len(births)-1-tenth] - births[tenth]) * time.Duration(n.Count) / time.Duration(len(n.Members))
		// Starting a goroutine takes well under a tenth of a millisecond.
		steady := float64(span) >= spread*float64(trace.Duration) || span >= time.Duration(n.Count)*AWhile/1000
		n.Piled = n.Piled || steady && span >= AWhile/2
	}
}

// endOf returns the goroutines that are alive when a trace ends. Those that are
// not blocked have no stack.
func endOf(trace *activity.Activity) *snapshot.Snapshot {
	s, buckets := new(snapshot.Snapshot), map[string]*snapshot.Bucket{}
	keys := map[*stack.Summary]string{} // each generation of a trace has its own stacks
	for _, id := range slices.Sorted(maps.Keys(trace.Survivors)) {
		survivor := trace.Survivors[id]
		b := &snapshot.Bucket{Stack: stack.None, State: "running"}
		if survivor.Wait != nil && survivor.Stack != nil {
			b.Stack, b.Op, b.State = survivor.Stack, survivor.Wait.Op, survivor.Wait.Op.String()
		}
		if c := survivor.Created; c != nil && len(c.Frames) > 0 {
			b.Creator = c.Frames[0]
		}
		if keys[b.Stack] == "" {
			keys[b.Stack] = b.Key()
		}
		key := fmt.Sprint(keys[b.Stack], b.Creator, b.Op, id == 1)
		if buckets[key] == nil {
			buckets[key], s.Buckets = b, append(s.Buckets, b)
		}
		buckets[key].Add(snapshot.Member{ID: id})
	}
	s.Sort()
	return s
}
