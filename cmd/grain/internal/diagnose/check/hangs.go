package check

import (
	"cmp"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// The kinds of hang. They are judged together, so that one fault is one finding.
const (
	kindDeadlock  = "deadlock"
	kindLeak      = "leak"
	kindExhausted = "exhausted"
)

// A judge turns the graph of who waits for whom into findings.
type judge struct {
	*Evidence
	graph     *waitfor.Graph
	explained map[*waitfor.Node]bool
	found     []Finding
}

// hangsOf returns the findings and suspects of one kind of hang.
func (e *Evidence) hangsOf(kind string) []Finding {
	if e.hangs == nil && e.Graph() != nil {
		j := &judge{e, e.Graph(), map[*waitfor.Node]bool{}, []Finding{}}
		j.pools()
		j.bodies()
		j.iterators()
		for _, k := range j.graph.Knots {
			j.knot(k)
		}
		j.lastResort()
		for _, n := range j.graph.Nodes {
			if !j.explained[n] {
				j.suspect(n)
			}
		}
		j.unanswered()
		e.hangs = j.found
	}
	return slices.DeleteFunc(slices.Clone(e.hangs), func(f Finding) bool { return f.Kind != kind })
}

// add records a finding about some nodes.
func (j *judge) add(f Finding, nodes ...*waitfor.Node) {
	for _, n := range nodes {
		j.explained[n] = true
		f.Goroutines += n.Count
	}
	f.hang, f.stops = true, f.Kind != kindLeak
	f.Cost, f.CostOf = 1, TheRun
	if f.Kind == kindLeak {
		f.Cost, f.CostOf = stuckShare(j.Activity, f.Goroutines), Memory
	}
	j.found = append(j.found, f)
}

func (j *judge) knot(k *waitfor.Knot) {
	root := k.Root
	if j.explained[root] {
		for _, n := range k.Nodes() {
			j.explained[n] = true
		}
		return
	}
	doubt, idle := j.doubt(k)
	if idle || root.AwaitsTests() || j.place(root).Line == 0 {
		for _, n := range k.Nodes() {
			j.explained[n] = j.explained[n] || k.Proof() > waitfor.Presumed && !n.Piled
		}
		return
	}
	f := j.story(k)
	f.Doubt, f.Knot = doubt, k
	j.add(f, k.Nodes()...)
}

// stopped reports whether a finding says why the program has stopped.
func (j *judge) stopped() bool {
	return slices.ContainsFunc(j.found, func(f Finding) bool { return f.stops && !f.Suspect() })
}

// lastResort reports a program that is wholly stuck, if nothing else has.
func (j *judge) lastResort() {
	if !j.graph.Asleep || j.stopped() {
		return
	}
	for _, k := range j.graph.Knots {
		if k.Has((*waitfor.Node).Essential) && j.place(k.Root).Line > 0 {
			// Main waits for nobody on purpose, and what it left to do the work is stuck.
			if i := slices.IndexFunc(j.found, func(f Finding) bool { return !f.Suspect() }); i >= 0 {
				j.found[i].Kind, j.found[i].stops = kindDeadlock, true
				j.found[i].Summary += " No goroutine is left that can run."
				return
			}
			f := j.story(k)
			f.Knot = k
			j.add(f, k.Nodes()...)
			return
		}
	}
}

func kindOf(k *waitfor.Knot) string {
	w := k.Root.Wait()
	switch {
	case w != nil && slices.ContainsFunc(w.Cases, (*source.Case).Semaphore):
		return kindExhausted
	case k.Has((*waitfor.Node).Essential), k.Has(locks), k.Cycle != nil && slices.ContainsFunc(k.Cycle, func(e waitfor.Edge) bool { return !e.To.Listens() }):
		return kindDeadlock
	}
	return kindLeak
}

func locks(n *waitfor.Node) bool { return n.Op == stack.Lock }

// place returns the user's line for some goroutines: where they block, or else
// the call that made them.
func (j *judge) place(n *waitfor.Node) stack.Place {
	var made *stack.Place
	if s := n.Sample; s != nil && s.Created != nil && slices.Contains(s.Created.Owners, stack.User) {
		made = s.Created.Inner
	} else if s != nil && !s.Old && s.Group.Site != nil && j.Source.Users(s.Group.Site.Place) {
		made = &s.Group.Site.Place
	} else if n.Creator.Line > 0 && j.Source.Users(n.Creator) {
		made = &n.Creator
	} else if call, ok := n.Code.UsersCall(); ok {
		made = &call
	}
	if inner := n.Stack.Inner; inner != nil && (slices.Contains(n.Stack.Owners, stack.User) || j.Source.Users(*inner)) {
		return *inner
	}
	return *cmp.Or(made, n.Stack.Inner, new(stack.Place))
}
