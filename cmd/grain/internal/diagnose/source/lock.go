package source

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

var (
	lockCalls   = []string{"(*sync.Mutex).Lock", "(*sync.RWMutex).Lock", "(*sync.RWMutex).RLock", "(sync.Locker).Lock"}
	tryCalls    = []string{"(*sync.Mutex).TryLock", "(*sync.RWMutex).TryLock", "(*sync.RWMutex).TryRLock"}
	unlockCalls = []string{"(*sync.Mutex).Unlock", "(*sync.RWMutex).Unlock", "(*sync.RWMutex).RUnlock", "(sync.Locker).Unlock"}
)

// A locking is what a function does with locks.
type locking struct {
	claims []*claim
	gives  []*claim // those that it takes for its caller
	frees  []lockOp // of locks that it has not taken
}

// A lockOp takes or releases a lock, itself or in a callee.
type lockOp struct {
	at    ssa.Instruction
	set   flow.Set
	route route
	read  bool
	name  string
}

func (a lockOp) meets(b lockOp) bool {
	return a.read == b.read && (a.set.Meets(b.set) || a.route.root != nil && a.route == b.route)
}

func (w *world) locks(fn *ssa.Function) *locking {
	l := w.locking[fn]
	if l != nil {
		return l // which is still empty, in a recursion
	}
	l = new(locking)
	w.locking[fn] = l
	takes, releases := w.lockOps(fn)
	for _, take := range takes {
		own := slices.DeleteFunc(slices.Clone(releases), func(r lockOp) bool { return !r.meets(take) })
		// Of two locks that may be the same, each has the releases that name it.
		own = slices.DeleteFunc(own, func(r lockOp) bool {
			return r.route != take.route && slices.ContainsFunc(takes, func(other lockOp) bool { return other.route == r.route })
		})
		c := &claim{resource: Lock, at: take.at, name: take.name, set: take.set, route: take.route, read: take.read, release: take.name + ".Unlock()"}
		if take.read {
			c.release = take.name + ".RUnlock()"
		}
		c.trace(func(instr ssa.Instruction) bool {
			return slices.ContainsFunc(own, func(r lockOp) bool { return r.at == instr })
		}, nil)
		if l.claims = append(l.claims, c); w.handsOver(c, releases) {
			l.gives = append(l.gives, c)
		}
	}
	for _, r := range releases {
		if !slices.ContainsFunc(l.claims, func(c *claim) bool {
			return c.op().meets(r) && (c.region[r.at] || flow.Leads(c.at, r.at, nil) && !flow.Precedes(r.at, c.at))
		}) {
			l.frees = append(l.frees, r)
		}
	}
	return l
}

func (c *claim) op() lockOp { return lockOp{c.at, c.set, c.route, c.read, c.name} }

func (w *world) lockOps(fn *ssa.Function) (takes, releases []lockOp) {
	for instr := range flow.Instructions(fn) {
		call, ok := instr.(ssa.CallInstruction)
		if !ok {
			continue
		}
		name := flow.Name(call)
		_, plain := call.(*ssa.Call)
		if taking := slices.Contains(lockCalls, name) || slices.Contains(tryCalls, name); taking || slices.Contains(unlockCalls, name) {
			lock := flow.Args(call)[0]
			op := lockOp{call, w.Of(lock), routeOf(lock), strings.HasSuffix(name, "RLock") || strings.HasSuffix(name, "RUnlock"), w.operand(call.Pos())}
			if !taking {
				releases = append(releases, op)
			} else if plain {
				takes = append(takes, op)
			}
			continue
		}
		for _, callee := range w.Callees(call) {
			inner := w.locks(callee)
			var restored []lockOp // by a callee that lets go of its caller's lock for a while
			for _, op := range inner.frees {
				if slices.ContainsFunc(inner.claims, func(c *claim) bool { return c.op().meets(op) && len(c.exits) > 0 }) {
					restored = append(restored, op)
					continue
				}
				op.at, op.route = call, op.route.from(call)
				releases = appendOp(releases, op)
			}
			for _, c := range inner.gives {
				if op := c.op(); plain && !w.Spawns(call) && !slices.ContainsFunc(restored, op.meets) {
					op.at, op.route = call, op.route.from(call)
					if strings.HasSuffix(name, "Lock") && len(inner.claims) == 1 { // a lock type of the program's own
						op.name = w.operand(call.Pos())
					}
					takes = appendOp(takes, op)
				}
			}
		}
	}
	return takes, releases
}

func appendOp(ops []lockOp, op lockOp) []lockOp {
	if slices.ContainsFunc(ops, func(o lockOp) bool { return o.at == op.at && o.meets(op) }) {
		return ops
	}
	return append(ops, op)
}

// handsOver reports whether a function keeps a lock on purpose, as one that begins
// a transaction does: another unlocks it, and it is kept only on success.
func (w *world) handsOver(c *claim, releases []lockOp) bool {
	if len(c.exits) == 0 {
		return false
	}
	if slices.ContainsFunc(releases, func(r lockOp) bool { return r.meets(c.op()) && flow.Precedes(r.at, c.at) }) {
		return true // it takes back its caller's
	}
	if results := c.at.Parent().Signature.Results(); len(c.releases) == 0 && results.Len() == 1 && results.At(0).Type().String() == "func()" {
		return true // it returns the unlock, which a faulty program never calls
	}
	return len(w.strayUnlocks(c.set)) > 0 && (len(c.releases) == 0 ||
		!slices.ContainsFunc(c.exits, func(ret *ssa.Return) bool { return flow.Fails(ret) || len(ret.Results) == 0 }))
}

// strayUnlocks returns the unlocks in functions that do not take the lock themselves.
func (w *world) strayUnlocks(set flow.Set) []ssa.Instruction {
	takes := w.callsOn(set, slices.Concat(lockCalls, tryCalls)...)
	return slices.DeleteFunc(w.callsOn(set, unlockCalls...), func(unlock ssa.Instruction) bool {
		fn := unlock.Parent()
		if callers := w.Callers(fn); fn.Parent() != nil && len(callers) == 1 && callers[0].Parent() == fn.Parent() && !w.Spawns(callers[0]) {
			fn = fn.Parent() // as in a deferred closure
		}
		return slices.ContainsFunc(takes, func(take ssa.Instruction) bool { return take.Parent() == fn || take.Parent() == unlock.Parent() })
	})
}

// A LockWait is a wait for a lock or a sync.Once.
type LockWait struct {
	Name       string
	Read, Once bool

	wait   *Wait
	set    flow.Set
	strays *flow.Search
}

// Lock returns the lock that a wait is for, or nil if the source does not show it.
// A goroutine that a sync.Cond has woken waits for the lock of that.
func (w *Wait) Lock() *LockWait {
	if w.lock != nil || !w.Does(Locks) && !w.Does(Listens) {
		return w.lock
	}
	c, name := w.Cases[0], flow.Name(w.instr.(ssa.CallInstruction))
	l := &LockWait{Name: c.Name, Read: strings.HasSuffix(name, "RLock"), Once: name == onceDo, wait: w, set: c.set}
	if c.Verb == Listens {
		l.Name, l.set = c.Name+".L", w.world.LockOf(c.operand)
	}
	if !l.set.Known() || l.set.Has(flow.Type) {
		return nil
	}
	var takes []ssa.Instruction
	for _, c := range l.claims() {
		takes = append(takes, c.at)
	}
	l.strays, w.lock = w.world.Search(w.world.strayUnlocks(l.set), takes, true), l
	return l
}

// claims returns all that take the lock, be it through a function that locks for its caller.
func (l *LockWait) claims() (claims []*claim) {
	w := l.wait.world
	var functions []*ssa.Function
	add := func(fn *ssa.Function) {
		if !slices.Contains(functions, fn) {
			functions = append(functions, fn)
		}
	}
	for _, take := range w.callsOn(l.set, slices.Concat(lockCalls, tryCalls)...) {
		add(take.Parent())
	}
	for i := 0; i != len(functions); i++ { // which grows meanwhile
		locks := w.locks(functions[i])
		for _, c := range locks.claims {
			if !c.set.Meets(l.set) {
				continue
			}
			if claims = append(claims, c); slices.Contains(locks.gives, c) {
				for _, call := range w.Callers(functions[i]) {
					add(call.Parent())
				}
			}
		}
	}
	return claims
}

// Locker returns the line that wants the lock which the goroutine waits for, and
// its name there. A function that locks for its caller does not count.
func (g *Goroutine) Locker() (at stack.Place, name string) {
	at, name = g.Wait.At, g.Wait.Lock().Name
	for i := 1; i < len(g.frames) && len(g.world.locks(g.frames[i-1].points[0].Parent()).gives) > 0; i++ {
		for _, c := range g.world.locks(g.frames[i].points[0].Parent()).claims {
			if c.at == g.frames[i].points[0].Instruction && c.set.Meets(g.Wait.Lock().set) {
				at, name = g.world.place(c.at), c.name
			}
		}
	}
	return at, name
}

// Same reports whether two waits may be for the same lock.
func (l *LockWait) Same(other *LockWait) bool { return other != nil && l.set.Meets(other.set) }

// Open reports whether code without source may release the lock.
func (l *LockWait) Open() bool { return l.strays.FromOutside() }

// Holding returns the goroutine's hold that may keep a lock from a waiter, or nil.
func (g *Goroutine) Holding(l *LockWait) *Hold {
	return g.hold(func(h Hold) bool {
		return h.claim.resource == Lock && (h.claim.set.Meets(l.set) || !h.claim.set.Known() || h.claim.set.Has(flow.Type)) && (!l.Read || !h.Read)
	})
}

// Unlocks reports whether the goroutine can release a lock that it has not taken in one of its frames.
func (g *Goroutine) Unlocks(l *LockWait) bool {
	return (g.Wait == nil || !g.Wait.Does(Locks) || !l.Same(g.Wait.Lock())) && g.reaches(l.strays, 0)
}

// Relocks returns the goroutine's hold on the very lock that it waits for, if
// the source leaves no doubt of that.
func (g *Goroutine) Relocks() *Hold {
	if g.Wait == nil || !g.Wait.Does(Locks) {
		return nil
	}
	return g.hold(func(h Hold) bool {
		r := routeOf(g.Wait.Cases[0].operand)
		for i := 1; i <= h.frame; i++ {
			r = g.frames[i].lift(r)
		}
		return h.claim.resource == Lock && r.root != nil && r == h.claim.route && (h.claim.region == nil || h.claim.surely(g.frames[h.frame]))
	})
}

func isMain(fn *ssa.Function) bool {
	return fn.Pkg != nil && fn.Parent() == nil && fn.Signature.Recv() == nil &&
		(fn.Name() == "main" && fn.Pkg.Pkg.Name() == "main" || fn.Name() == "TestMain")
}
