package source

import (
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Goroutine is a stack, laid over the source.
type Goroutine struct {
	Wait *Wait // nil if it is not blocked, or the source does not show on what
	// Blind says that it runs code of the user's that is not at hand, and so may do anything.
	Blind bool

	world   *world
	frames  []frame // those with source, from the innermost out
	holds   []Hold
	running bool // or runnable, or in a system call
	inGroup bool // sync.WaitGroup.Go has started it
}

// A frame is at one of some instructions of a line.
type frame struct {
	points   []flow.Point
	deferred *ssa.Defer // that it is running
}

// Goroutine lays a stack over the source. The op is what it is blocked on, and
// the creator its go statement.
func (p *Program) Goroutine(s *stack.Summary, creator stack.Place, op stack.Op) *Goroutine {
	g := &Goroutine{world: p.typed(), running: op == stack.Other, inGroup: strings.HasPrefix(s.Root, "sync.(*WaitGroup).Go")}
	if g.world == nil {
		g.Blind = true
		return g
	}
	top := slices.IndexFunc(s.Frames, func(f stack.Place) bool { return !stack.Primitive(f.Function) })
	for i, at := range s.Frames {
		if s.Owners[i] == stack.Std || s.Owners[i] == stack.Tracer {
			continue
		}
		line := g.line(at)
		if len(line) == 0 {
			g.Blind = g.Blind || s.Owners[i] == stack.User
			continue
		}
		if i == top && op != stack.Other {
			if f, instr := g.world.blockedAt(line, op); instr != nil {
				g.frames, g.Wait = append(g.frames, f), g.world.wait(instr)
				continue
			}
		}
		callee := ""
		if i > 0 {
			callee = s.Frames[i-1].Function
		}
		g.frames = append(g.frames, g.calling(line, callee))
	}
	if len(g.frames) == 0 && op == stack.Other {
		g.unstarted(creator)
	}
	g.holds = g.findHolds()
	return g
}

var closureName = regexp.MustCompile(`\.func\d+|-range\d+`)

// line returns the instructions of a frame's line. A line may have those of a
// function and of a closure in it, which the frame's name tells apart.
func (g *Goroutine) line(at stack.Place) []ssa.Instruction {
	local, ok := g.world.program.Local(at)
	if !ok {
		return nil
	}
	all := g.world.lines[local.WithoutFunction()]
	if len(all) == 0 { // a line without code of its own, such as a closing brace
		return g.world.around(local)
	}
	own := slices.DeleteFunc(slices.Clone(all), func(instr ssa.Instruction) bool {
		return (instr.Parent().Parent() != nil) != closureName.MatchString(at.Function)
	})
	if len(own) == 0 {
		return all
	}
	return own
}

// around returns all instructions of the functions that have a line in them.
func (w *world) around(at stack.Place) (all []ssa.Instruction) {
	for _, fn := range w.Functions {
		if syntax := fn.Syntax(); syntax != nil {
			if first := w.lineAt(syntax.Pos()); first.File == at.File && first.Line <= at.Line && at.Line <= w.lineAt(syntax.End()).Line {
				all = slices.AppendSeq(all, flow.Instructions(fn))
			}
		}
	}
	return all
}

// blockedAt finds on a line the operation that a goroutine is blocked on.
func (w *world) blockedAt(line []ssa.Instruction, op stack.Op) (frame, ssa.Instruction) {
	var found []ssa.Instruction
	for _, instr := range line {
		if _, isDefer := instr.(*ssa.Defer); !isDefer && blocksOn(instr, op) {
			found = append(found, instr)
		}
	}
	if len(found) > 0 {
		if len(found) > 1 && op != stack.Lock && !sameChannel(w, found) { // as in <-a + <-b
			return frame{}, nil
		}
		return frame{points: []flow.Point{flow.After(found[0])}}, found[0]
	}
	f := deferring(line, func(d *ssa.Defer) bool { return blocksOn(d, op) })
	if f.deferred == nil {
		return f, nil
	}
	return f, f.deferred
}

func sameChannel(w *world, ops []ssa.Instruction) bool {
	return !slices.ContainsFunc(ops, func(instr ssa.Instruction) bool {
		uses := usesOf(instr)
		return len(uses) != 1 || !slices.Equal(w.Of(uses[0].channel), w.Of(usesOf(ops[0])[0].channel))
	})
}

func blocksOn(instr ssa.Instruction, op stack.Op) bool {
	switch i := instr.(type) {
	case *ssa.Send:
		return op == stack.Send || op == stack.Forever
	case *ssa.UnOp:
		return i.Op == token.ARROW && (op == stack.Receive || op == stack.Forever)
	case *ssa.Select:
		return i.Blocking && (op == stack.Select || op == stack.Forever)
	case *ssa.Go:
	case ssa.CallInstruction:
		switch name := flow.Name(i); op {
		case stack.Lock:
			return slices.Contains(lockCalls, name) || name == condWait || name == onceDo
		case stack.Cond:
			return name == condWait
		case stack.WaitGroup:
			return name == groupWait
		}
	}
	return false
}

// deferring returns the frame of a line that is running a deferred call, if it is one.
func deferring(line []ssa.Instruction, is func(*ssa.Defer) bool) (f frame) {
	for _, instr := range line {
		if _, ok := instr.(*ssa.RunDefers); !ok {
			continue
		}
		for other := range flow.Instructions(instr.Parent()) {
			if d, ok := other.(*ssa.Defer); ok && is(d) && flow.Leads(d, instr, nil) {
				f = frame{[]flow.Point{flow.After(instr)}, d}
			}
		}
	}
	return f
}

// calling returns the frame of a line that is in a call of the named function, or
// that is running if there is none.
func (g *Goroutine) calling(line []ssa.Instruction, callee string) (f frame) {
	var inner *ssa.Function
	if len(g.frames) > 0 {
		inner = g.frames[len(g.frames)-1].points[0].Parent()
	}
	matches := func(call ssa.CallInstruction) bool {
		return slices.Contains(g.world.Callees(call), inner) || callee != "" && path.Ext(flow.Name(call)) == path.Ext(callee)
	}
	for _, instr := range line {
		if call, ok := instr.(*ssa.Call); ok && matches(call) {
			// Code without source may call a function that it was given once more.
			again := inner != nil && call.Common().StaticCallee() != nil && len(call.Common().StaticCallee().Blocks) == 0
			f.points = append(f.points, flow.Point{Instruction: call, Begun: !again || flow.Name(call) == onceDo})
		}
	}
	if len(f.points) > 0 {
		return f
	}
	if f = deferring(line, func(d *ssa.Defer) bool { return matches(d) }); f.deferred != nil {
		return f
	}
	for _, instr := range line {
		f.points = append(f.points, flow.Point{Instruction: instr})
	}
	return f
}

// unstarted gives a goroutine that has yet to show a frame the functions that it may run.
func (g *Goroutine) unstarted(creator stack.Place) {
	var starts []ssa.Instruction
	if strings.HasPrefix(creator.Function, "sync.(*WaitGroup).Go") {
		g.inGroup = true
		for _, call := range g.world.callsOf(groupGo) {
			starts = append(starts, call)
		}
	} else if creator.Line > 0 {
		starts = g.line(creator)
	}
	var f frame
	for _, instr := range starts {
		if call, ok := instr.(ssa.CallInstruction); ok && g.world.Spawns(call) {
			for _, fn := range g.world.Callees(call) {
				f.points = append(f.points, flow.Entry(fn))
			}
			if len(g.world.Callees(call)) == 0 { // as in "go cancel()"
				f.points = append(f.points, flow.Point{Instruction: call})
			}
		}
	}
	if len(f.points) > 0 {
		g.frames = []frame{f}
	}
}

// reaches reports whether the goroutine can come to a target, from one of its
// frames but the first skip.
func (g *Goroutine) reaches(s *flow.Search, skip int) bool {
	return slices.ContainsFunc(g.frames[min(skip, len(g.frames)):], func(f frame) bool { return slices.ContainsFunc(f.points, s.From) })
}

// in reports whether a function is on the stack.
func (g *Goroutine) in(fn *ssa.Function) bool {
	return slices.ContainsFunc(g.frames, func(f frame) bool { return f.points[0].Parent() == fn })
}

// UsersCall returns the line of the user's that leads to the goroutine's start in
// a dependency, if there is only one.
func (g *Goroutine) UsersCall() (at stack.Place, ok bool) {
	if len(g.frames) == 0 {
		return at, false
	}
	w, lines := g.world, map[stack.Place]bool{}
	functions := []*ssa.Function{g.frames[len(g.frames)-1].points[0].Parent()}
	for i := 0; i < len(functions); i++ {
		for _, call := range w.Callers(functions[i]) {
			if f := w.files[w.lineAt(call.Pos()).File]; f != nil && f.users {
				at = w.place(call)
				lines[at] = true
			} else if !slices.Contains(functions, call.Parent()) {
				functions = append(functions, call.Parent())
			}
		}
	}
	return at, len(lines) == 1
}

// Endless reports whether the goroutine is in a loop that has no way out.
func (g *Goroutine) Endless() bool {
	return slices.ContainsFunc(g.frames, func(f frame) bool { return !flow.Walk(f.points[0], nil, atReturn) })
}

func atReturn(instr ssa.Instruction) flow.Step {
	if _, ok := instr.(*ssa.Return); ok {
		return flow.Halt
	}
	return flow.Next
}
