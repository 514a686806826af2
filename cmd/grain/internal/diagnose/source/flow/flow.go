// Package flow works out where the channels, locks, contexts and functions of a
// program can go, and so which operations may be on the same one.
//
// It is a points-to analysis in Andersen's manner. To stay fast it follows only
// those kinds of value, and gives a field one cell for all values of its struct.
// It errs on the side of "may be the same".
package flow

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Kind is what an Origin makes.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota // anything that code without source provides
	Channel
	Context // that a cancel function ends
	Cancel
	Timer // a timer's channel, or a context with a deadline
	Ticker
	Never // a context that cannot end
	Cell  // a variable, a field or an element; also the lock or WaitGroup that it is
	Func
	Type // of a value in an interface
)

// An Origin stands for all values that are made in one place.
type Origin struct {
	Kind Kind
	At   ssa.Instruction // that makes it, if one does
	Var  *types.Var      // of a Cell that is a field

	// Shared says that it can be reached through a global, a field or a container,
	// not only through the frames of the goroutines that use it.
	Shared bool
	// Escapes says that code without source may use it.
	Escapes bool

	id      int
	fn      *ssa.Function
	typ     types.Type
	cancel  *Origin // of a Context
	content *node   // of a Cell or a Channel
}

// A Set is the origins that a value may have, in a fixed order.
type Set []*Origin

// Has reports whether one of the origins is of the kind.
func (s Set) Has(k Kind) bool {
	return slices.ContainsFunc(s, func(o *Origin) bool { return o.Kind == k })
}

// Meets reports whether the sets share a known origin.
func (s Set) Meets(t Set) bool {
	return slices.ContainsFunc(s, func(o *Origin) bool { return o.Kind != Unknown && slices.Contains(t, o) })
}

// Known reports whether the source shows every origin.
func (s Set) Known() bool { return len(s) > 0 && !s.Has(Unknown) }

// Open reports whether code without source may make or use the value.
func (s Set) Open() bool {
	return !s.Known() || slices.ContainsFunc(s, func(o *Origin) bool { return o.Escapes })
}

// A Graph is the flow of values, and the calls, among some functions.
type Graph struct {
	Functions []*ssa.Function // that have source

	prog     *ssa.Program
	nodes    map[any]*node
	origins  map[any]*Origin
	all      []*Origin
	unknown  *Origin
	outside  *node // what code without source is given
	work     []delivery
	included map[*ssa.Function]bool
	methods  map[string][]*ssa.Function // by name
	callees  map[ssa.CallInstruction][]*ssa.Function
	callers  map[*ssa.Function][]ssa.CallInstruction
	entries  map[*ssa.Function]bool // that code without source may call at any time
}

// A node is a value, or the content of a cell.
type node struct {
	set      Set
	has      map[*Origin]bool
	watchers []func(*Origin)
}

type delivery struct {
	watcher func(*Origin)
	origin  *Origin
}

// New analyses the functions. Code without source may call those for which
// isEntry reports true, and any that it is given.
func New(prog *ssa.Program, functions []*ssa.Function, isEntry func(*ssa.Function) bool) *Graph {
	g := &Graph{
		prog: prog, nodes: map[any]*node{}, origins: map[any]*Origin{}, outside: new(node),
		included: map[*ssa.Function]bool{}, methods: map[string][]*ssa.Function{}, entries: map[*ssa.Function]bool{},
		callees: map[ssa.CallInstruction][]*ssa.Function{}, callers: map[*ssa.Function][]ssa.CallInstruction{},
	}
	g.unknown = g.origin(Unknown, Unknown, nil)
	g.watch(g.outside, g.escape)
	for _, fn := range functions {
		if fn.Signature.Recv() != nil {
			g.methods[fn.Name()] = append(g.methods[fn.Name()], fn)
		}
	}
	for _, fn := range functions {
		g.include(fn)
		if isEntry(fn) {
			g.enter(fn)
		}
	}
	for len(g.work) > 0 {
		d := g.work[len(g.work)-1]
		g.work = g.work[:len(g.work)-1]
		d.watcher(d.origin)
	}
	for _, n := range g.nodes {
		slices.SortFunc(n.set, func(a, b *Origin) int { return a.id - b.id })
	}
	g.markShared()
	return g
}

// Of returns the origins of a value.
func (g *Graph) Of(v ssa.Value) Set {
	if n := g.nodes[v]; n != nil {
		return n.set
	}
	return nil
}

// Result returns the origins of a result of a call.
func (g *Graph) Result(call ssa.CallInstruction, index int) Set { return g.result(call, index).set }

// LockOf returns the origins of the lock that a sync.Cond has.
func (g *Graph) LockOf(cond ssa.Value) (locks Set) {
	for _, o := range g.Of(cond) {
		if cell := g.origins[condLock{o}]; cell != nil {
			locks = append(locks, cell.content.set...)
		}
	}
	return locks
}

// CancelOf returns the origin of a Context's cancel function.
func (o *Origin) CancelOf() *Origin { return o.cancel }

// Callees returns the functions with source that a call may run. Those that it
// gives to a function without source count too.
func (g *Graph) Callees(call ssa.CallInstruction) []*ssa.Function { return g.callees[call] }

// Callers returns the calls that may run a function.
func (g *Graph) Callers(fn *ssa.Function) []ssa.CallInstruction { return g.callers[fn] }

// IsEntry reports whether code without source may call a function at any time.
func (g *Graph) IsEntry(fn *ssa.Function) bool { return g.entries[fn] }

func (g *Graph) origin(key any, kind Kind, at ssa.Instruction) *Origin {
	o := g.origins[key]
	if o == nil {
		o = &Origin{Kind: kind, At: at, id: len(g.all), content: new(node)}
		g.origins[key], g.all = o, append(g.all, o)
	}
	return o
}

func (g *Graph) node(key any) *node {
	n := g.nodes[key]
	if n != nil {
		return n
	}
	n = new(node)
	g.nodes[key] = n
	switch v := key.(type) {
	case *ssa.Function:
		g.add(n, g.function(v))
	case *ssa.Global:
		cell := g.origin(v, Cell, nil)
		cell.Shared = true
		if !g.hasSource(v.Pkg.Pkg) {
			g.add(g.outside, cell)
		}
		g.add(n, cell)
	}
	return n
}

func (g *Graph) function(fn *ssa.Function) *Origin {
	if generic := fn.Origin(); generic != nil {
		fn = generic
	}
	o := g.origin(fn, Func, nil)
	o.fn = fn
	return o
}

func (g *Graph) hasSource(pkg *types.Package) bool {
	p := g.prog.Package(pkg)
	return p != nil && len(p.Func("init").Blocks) > 0
}

func (g *Graph) add(n *node, o *Origin) {
	if n.has[o] {
		return
	}
	if n.has == nil {
		n.has = map[*Origin]bool{}
	}
	n.has[o], n.set = true, append(n.set, o)
	for _, w := range n.watchers {
		g.work = append(g.work, delivery{w, o})
	}
}

// watch has f called once with each origin that n has or gets.
func (g *Graph) watch(n *node, f func(*Origin)) {
	n.watchers = append(n.watchers, f)
	for _, o := range n.set {
		g.work = append(g.work, delivery{f, o})
	}
}

func (g *Graph) edge(from, to *node) { g.watch(from, func(o *Origin) { g.add(to, o) }) }

// escape hands an origin to code without source.
func (g *Graph) escape(o *Origin) {
	o.Escapes = true
	switch o.Kind {
	case Func:
		g.enter(o.fn)
	case Cell, Channel:
		g.add(o.content, g.unknown)
		g.edge(o.content, g.outside)
	case Type:
		for method := range g.prog.MethodSets.MethodSet(o.typ).Methods() {
			if fn := g.prog.FuncValue(method.Obj().(*types.Func).Origin()); fn != nil && method.Obj().Exported() {
				g.enter(fn)
			}
		}
	}
}

func (g *Graph) enter(fn *ssa.Function) {
	if g.entries[fn] || len(fn.Blocks) == 0 {
		return
	}
	g.entries[fn] = true
	g.calledFromOutside(fn)
}

func (g *Graph) calledFromOutside(fn *ssa.Function) {
	g.include(fn)
	for _, p := range fn.Params {
		if followed(p.Type()) {
			g.add(g.node(p), g.unknown)
		}
	}
	for i := range fn.Signature.Results().Len() {
		g.edge(g.node(result{fn, i}), g.outside)
	}
}

// markShared marks what can be reached from a shared cell, or from outside.
func (g *Graph) markShared() {
	var mark func(*Origin)
	seen := map[*Origin]bool{}
	mark = func(o *Origin) {
		if seen[o] {
			return
		}
		seen[o], o.Shared = true, true
		held := slices.Clone(o.content.set)
		if o.fn != nil {
			for _, v := range o.fn.FreeVars {
				held = append(held, g.Of(v)...)
			}
		}
		for _, other := range held {
			mark(other)
		}
	}
	for _, o := range g.all {
		// A context itself may go anywhere: only its cancel function can end it.
		if o.Kind != Context && (o.Shared || o.Escapes) {
			mark(o)
		}
		if o.Kind == Channel { // a message may wait in it for anyone
			for _, sent := range o.content.set {
				mark(sent)
			}
		}
	}
	for _, o := range g.all {
		if o.Kind == Context {
			o.Shared, o.Escapes = o.cancel.Shared, o.cancel.Escapes
		}
	}
}
