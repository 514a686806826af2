package flow

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// Name returns the full name of what a call names, such as "(*sync.Mutex).Lock",
// "(sync.Locker).Lock" or "close". It is empty for a call of a func value.
func Name(call ssa.CallInstruction) string {
	c := call.Common()
	if c.IsInvoke() {
		return c.Method.FullName()
	}
	if builtin, ok := c.Value.(*ssa.Builtin); ok {
		return builtin.Name()
	}
	if fn, ok := c.Value.(*ssa.Function); ok && fn.Object() != nil {
		return fn.Object().(*types.Func).Origin().FullName()
	}
	return ""
}

// Args returns the arguments of a call, with the receiver first.
func Args(call ssa.CallInstruction) []ssa.Value {
	if c := call.Common(); c.IsInvoke() {
		return append([]ssa.Value{c.Value}, c.Args...)
	}
	return call.Common().Args
}

// Spawns reports whether a call runs its callees on another goroutine.
func (g *Graph) Spawns(call ssa.CallInstruction) bool {
	if _, ok := call.(*ssa.Go); ok {
		return true
	}
	name := Name(call)
	fn := call.Common().StaticCallee()
	return fn != nil && len(fn.Blocks) == 0 && (strings.HasSuffix(name, "Go") || strings.HasSuffix(name, ".AfterFunc"))
}

func (g *Graph) call(call ssa.CallInstruction) {
	c := call.Common()
	if _, builtin := c.Value.(*ssa.Builtin); builtin || g.known(call) {
		return
	}
	if c.IsInvoke() {
		g.watch(g.node(c.Value), func(o *Origin) { g.invoke(call, o) })
		return
	}
	g.watch(g.node(c.Value), func(o *Origin) {
		if o.Kind == Func || o.Kind == Unknown {
			g.link(call, o.fn)
		}
	})
}

// invoke links the call of an interface's method, for one origin of its receiver.
func (g *Graph) invoke(call ssa.CallInstruction, receiver *Origin) {
	method := call.Common().Method
	if receiver.Kind == Type {
		obj, _, _ := types.LookupFieldOrMethod(receiver.typ, true, method.Pkg(), method.Name())
		found, ok := obj.(*types.Func)
		if !ok {
			return // a type assertion has ruled it out
		}
		if fn := g.prog.FuncValue(found.Origin()); fn != nil {
			g.link(call, fn)
			return
		}
	} else if receiver.Kind != Unknown {
		return
	}
	g.link(call, nil)
	iface, ok := call.Common().Value.Type().Underlying().(*types.Interface)
	for _, fn := range g.methods[method.Name()] {
		if t := types.NewPointer(Deref(fn.Signature.Recv().Type())); ok && (fn.TypeParams().Len() > 0 || types.Implements(t, iface)) {
			g.link(call, fn)
		}
	}
}

// link connects a call to one callee, which is nil if it is not known.
func (g *Graph) link(call ssa.CallInstruction, fn *ssa.Function) {
	if fn == nil || len(fn.Blocks) == 0 {
		g.callOutside(call)
		return
	}
	if !g.addCallee(call, fn) {
		return
	}
	for i, arg := range Args(call) {
		if i < len(fn.Params) {
			g.copy(arg, g.node(fn.Params[i]))
		}
	}
	for i := range fn.Signature.Results().Len() {
		g.edge(g.node(result{fn, i}), g.result(call, i))
	}
}

func (g *Graph) addCallee(call ssa.CallInstruction, fn *ssa.Function) (added bool) {
	if slices.Contains(g.callees[call], fn) {
		return false
	}
	g.callees[call], g.callers[fn] = append(g.callees[call], fn), append(g.callers[fn], call)
	g.include(fn)
	return true
}

func (g *Graph) result(call ssa.CallInstruction, index int) *node {
	v := call.Value()
	switch {
	case v == nil:
		return new(node) // of a go or defer statement
	case call.Common().Signature().Results().Len() == 1:
		return g.node(v)
	}
	return g.node(part{v, index})
}

// keepsNothing has the starts of the names of functions that are done with their
// arguments when they return, or when a goroutine that they start does.
var keepsNothing = []string{
	"(*sync.WaitGroup).", "(*sync.Once).", "(*sync.Mutex).", "(*sync.RWMutex).", "(*sync.Cond).", "(sync.Locker).",
	"(*golang.org/x/sync/errgroup.Group).", "(*testing.T).Run", "(*testing.B).Run", "testing/synctest.", "(*testing.common).Log",
	"(*testing.common).Error", "(*testing.common).Fatal", "fmt.", "log.", "slices.", "maps.", "sort.", "runtime/pprof.Do", "runtime.KeepAlive",
}

// callOutside records a call of code without source.
func (g *Graph) callOutside(call ssa.CallInstruction) {
	name := Name(call)
	keeps := !slices.ContainsFunc(keepsNothing, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	for _, arg := range Args(call) {
		if keeps {
			g.copy(arg, g.outside)
			if s, ok := arg.Type().Underlying().(*types.Slice); ok && followed(s.Elem()) && !isAny(s.Elem()) {
				g.edge(g.elements(s.Elem()).content, g.outside)
			}
		}
		if _, ok := arg.Type().Underlying().(*types.Signature); ok {
			g.watch(g.node(arg), func(o *Origin) {
				if o.Kind == Func && len(o.fn.Blocks) > 0 && g.addCallee(call, o.fn) {
					g.calledFromOutside(o.fn)
				}
			})
		}
	}
	for i := range call.Common().Signature().Results().Len() {
		g.add(g.result(call, i), g.unknown)
	}
}

func isAny(t types.Type) bool {
	iface, ok := t.Underlying().(*types.Interface)
	return ok && iface.Empty()
}

// known records a call whose effect the standard library documents, if it is one.
func (g *Graph) known(call ssa.CallInstruction) bool {
	args, first := Args(call), g.result(call, 0)
	switch Name(call) {
	case "time.After":
		g.add(first, g.origin(Timer, Timer, nil))
	case "time.Tick":
		g.add(first, g.origin(Ticker, Ticker, nil))
	case "context.Background", "context.TODO", "context.WithoutCancel":
		g.add(first, g.origin(Never, Never, nil))
	case "context.WithValue":
		g.copy(args[0], first)
		g.copy(args[2], g.outside)
	case "(context.Context).Done":
		g.watch(g.node(args[0]), func(o *Origin) {
			if o.Kind == Type {
				o = g.unknown
			}
			g.add(first, o)
		})
	case "context.WithTimeout", "context.WithDeadline", "context.WithTimeoutCause", "context.WithDeadlineCause":
		g.add(first, g.origin(Timer, Timer, nil))
		fallthrough
	case "context.WithCancel", "context.WithCancelCause":
		ctx := g.origin(made{call, Context}, Context, call)
		ctx.cancel = g.origin(made{call, Cancel}, Cancel, call)
		g.copy(args[0], first)
		g.add(first, ctx)
		g.add(g.result(call, 1), ctx.cancel)
	case "sync.NewCond":
		cond := g.origin(made{call, Cell}, Cell, call)
		g.add(first, cond)
		g.copy(args[0], g.origin(condLock{cond}, Cell, nil).content)
	case "(*sync.Map).Store", "(*sync.Map).LoadOrStore", "(*sync.Map).Swap", "(*sync.Map).CompareAndSwap":
		g.watch(g.node(args[0]), func(o *Origin) { o.Shared = true })
		g.copy(args[1], g.outside)
		g.store(args[len(args)-1], args[0])
		fallthrough
	case "(*sync.Map).Load", "(*sync.Map).LoadAndDelete", "(*sync.Map).Delete", "(*sync.Map).CompareAndDelete":
		g.load(args[0], first)
	case "(*sync.RWMutex).RLocker":
		g.add(first, g.unknown)
	default:
		return false
	}
	return true
}
