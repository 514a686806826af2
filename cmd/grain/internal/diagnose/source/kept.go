package source

// The ways in which a lock stays locked although no goroutine holds it.

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// Lapses returns the paths that leave the lock held. That main returns with it is none.
func (l *LockWait) Lapses() (lapses []Lapse) {
	w := l.wait.world
	for _, c := range l.claims() {
		if fn := c.at.Parent(); len(c.exits) > 0 && !slices.Contains(w.locks(fn).gives, c) && !isMain(fn) {
			lapses = append(lapses, w.lapse(c))
		}
	}
	return lapses
}

// Bare returns the places that take the lock and then unlock it
// without defer. A panic between the two leaves the lock held.
func (l *LockWait) Bare() (places []stack.Place) {
	for _, c := range l.claims() {
		if len(c.defers) == 0 && len(c.releases) > 0 && c.calls() {
			places = append(places, l.wait.world.place(c.at))
		}
	}
	return places
}

// calls reports whether anything that may well panic happens while a claim is held.
func (c *claim) calls() bool {
	for instr := range c.region {
		switch instr.(type) {
		case *ssa.Call, *ssa.MapUpdate, *ssa.IndexAddr, *ssa.TypeAssert, *ssa.Send, *ssa.BinOp:
			if !slices.Contains(c.releases, instr) {
				return true
			}
		}
	}
	return false
}

// Deferred returns the defer statements that take the lock, where they were to release it.
func (l *LockWait) Deferred() (places []stack.Place) {
	w := l.wait.world
	calls := w.callsOn(l.set, lockCalls...)
	for _, c := range l.claims() {
		if fn := c.at.Parent(); slices.Contains(w.locks(fn).gives, c) {
			for _, call := range w.Callers(fn) {
				calls = append(calls, call)
			}
		}
	}
	for _, call := range calls {
		// "mu.Unlock(); defer mu.Lock()" takes back a caller's lock.
		if _, ok := call.(*ssa.Defer); ok && !slices.ContainsFunc(w.locks(call.Parent()).frees, func(op lockOp) bool { return op.set.Meets(l.set) }) {
			places = append(places, w.place(call))
		}
	}
	return places
}

// Copies returns the lines that copy a struct with the lock in it while they hold that lock.
func (l *LockWait) Copies() (places []stack.Place) {
	w := l.wait.world
	for _, c := range l.claims() {
		for instr := range flow.Instructions(c.at.Parent()) {
			if !c.region[instr] {
				continue
			}
			// A method with a value receiver gets its copy by such a load too.
			if load, ok := instr.(*ssa.UnOp); ok && load.Op == token.MUL && l.within(load.Type()) {
				if _, local := load.X.(*ssa.Alloc); !local {
					places = append(places, w.place(load))
				}
			}
		}
	}
	return slices.DeleteFunc(places, func(at stack.Place) bool { return at.Line == 0 })
}

// within reports whether a value of the type has the lock in it.
func (l *LockWait) within(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(s.Fields()), func(field *types.Var) bool {
		_, pointer := field.Type().Underlying().(*types.Pointer)
		return !pointer && slices.ContainsFunc(l.set, func(o *flow.Origin) bool { return o.Var == field.Origin() }) || l.within(field.Type())
	})
}
