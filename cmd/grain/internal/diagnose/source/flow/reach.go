package flow

import (
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Point is where a frame is: at an instruction that it has begun, or is about to.
type Point struct {
	ssa.Instruction
	Begun bool
}

// A Step says how a walk goes on from an instruction.
type Step uint8

// The steps.
const (
	Next Step = iota
	Turn      // back: this path ends here
	Halt      // the whole walk
)

// Walk visits the instructions of a function that can run from a point on, each
// once. It reports whether visit halted it. It follows only the edges for which
// follow, which may be nil, reports true.
func Walk(from Point, follow func(from, to *ssa.BasicBlock) bool, visit func(ssa.Instruction) Step) bool {
	seen := map[*ssa.BasicBlock]bool{}
	var walk func(*ssa.BasicBlock, int) bool
	walk = func(b *ssa.BasicBlock, start int) bool {
		for _, instr := range b.Instrs[start:] {
			if step := visit(instr); step != Next {
				return step == Halt
			}
		}
		for _, next := range b.Succs {
			if !seen[next] && (follow == nil || follow(b, next)) {
				if seen[next] = true; walk(next, 0) {
					return true
				}
			}
		}
		return false
	}
	start := slices.Index(from.Block().Instrs, from.Instruction)
	if from.Begun {
		start++
	}
	return walk(from.Block(), start)
}

// After returns the point just after an instruction has begun.
func After(instr ssa.Instruction) Point { return Point{instr, true} }

// Entry returns the point at which a function starts.
func Entry(fn *ssa.Function) Point { return Point{fn.Blocks[0].Instrs[0], false} }

// Leads reports whether to can run after from in the same call of their function,
// without passing through avoid, which may be nil.
func Leads(from, to, avoid ssa.Instruction) bool {
	return Walk(After(from), nil, func(instr ssa.Instruction) Step {
		switch instr {
		case to:
			return Halt
		case avoid:
			return Turn
		}
		return Next
	})
}

// Repeats reports whether an instruction is in a loop.
func Repeats(instr ssa.Instruction) bool {
	return instr.Parent().Synthetic == "range-over-func yield" || Leads(instr, instr, nil)
}

// Precedes reports whether every path to b passes a.
func Precedes(a, b ssa.Instruction) bool {
	if a.Block() == b.Block() {
		return slices.Index(a.Block().Instrs, a) < slices.Index(a.Block().Instrs, b)
	}
	return a.Block().Dominates(b.Block())
}

// A Search tells which frames can still come to one of some instructions.
type Search struct {
	graph         *Graph
	targets, cuts map[ssa.Instruction]bool
	spawns        bool
	functions     map[*ssa.Function]bool // that can come to a target from their start
	points        map[Point]bool
}

// Search looks for the targets along paths that pass none of the cuts. If spawns
// is set, it follows those paths into the goroutines that they start.
func (g *Graph) Search(targets, cuts []ssa.Instruction, spawns bool) *Search {
	s := &Search{g, setOf(targets), setOf(cuts), spawns, map[*ssa.Function]bool{}, map[Point]bool{}}
	var work []*ssa.Function
	for _, t := range targets {
		work = append(work, t.Parent())
	}
	for len(work) > 0 {
		fn := work[len(work)-1]
		if work = work[:len(work)-1]; !s.functions[fn] && s.walk(Entry(fn)) {
			s.functions[fn] = true
			for _, call := range g.callers[fn] {
				work = append(work, call.Parent())
			}
		}
	}
	return s
}

func setOf(all []ssa.Instruction) map[ssa.Instruction]bool {
	set := map[ssa.Instruction]bool{}
	for _, instr := range all {
		set[instr] = true
	}
	return set
}

func (s *Search) walk(from Point) bool {
	return Walk(from, nil, func(instr ssa.Instruction) Step {
		switch {
		case s.cuts[instr]:
			return Turn
		case s.Hits(instr):
			return Halt
		}
		return Next
	})
}

// Hits reports whether an instruction is a target, or a call that can come to one.
func (s *Search) Hits(instr ssa.Instruction) bool {
	call, ok := instr.(ssa.CallInstruction)
	return s.targets[instr] || ok && slices.ContainsFunc(s.graph.callees[call], func(fn *ssa.Function) bool { return s.functions[fn] }) &&
		(s.spawns || !s.graph.Spawns(call))
}

// From reports whether a frame at the point can come to a target, be it in a
// call that it has deferred.
func (s *Search) From(p Point) bool {
	found, ok := s.points[p]
	if !ok {
		found = s.walk(p) || s.deferred(p)
		s.points[p] = found
	}
	return found
}

func (s *Search) deferred(p Point) bool {
	for _, b := range p.Parent().Blocks {
		for _, instr := range b.Instrs {
			if _, ok := instr.(*ssa.Defer); ok && instr != p.Instruction && s.Hits(instr) && Leads(instr, p.Instruction, nil) {
				return true
			}
		}
	}
	return false
}

// Within reports whether a call of the function can come to a target.
func (s *Search) Within(fn *ssa.Function) bool { return s.functions[fn] }

// FromOutside reports whether code without source can start a path to a target.
func (s *Search) FromOutside() bool {
	for fn := range s.functions {
		if s.graph.entries[fn] {
			return true
		}
	}
	return false
}

// Instructions returns all instructions of a function.
func Instructions(fn *ssa.Function) iter.Seq[ssa.Instruction] {
	return func(yield func(ssa.Instruction) bool) {
		for _, b := range fn.Blocks {
			for _, instr := range b.Instrs {
				if !yield(instr) {
					return
				}
			}
		}
	}
}

// Always returns the instructions, and the calls that cannot return without having run one.
func (g *Graph) Always(instrs []ssa.Instruction) []ssa.Instruction {
	all, set := slices.Clone(instrs), setOf(instrs)
	for i := 0; i < len(all); i++ {
		fn := all[i].Parent()
		skips := Walk(Entry(fn), nil, func(instr ssa.Instruction) Step {
			if ret, ok := instr.(*ssa.Return); ok && !Fails(ret) {
				return Halt
			} else if set[instr] {
				return Turn
			}
			return Next
		})
		for _, call := range g.callers[fn] {
			if _, plain := call.(*ssa.Call); plain && !skips && !set[call] && len(g.callees[call]) == 1 && !g.Spawns(call) {
				set[call], all = true, append(all, call)
			}
		}
	}
	return all
}

// Fails reports whether a return has an error that is not plainly nil.
func Fails(ret *ssa.Return) bool {
	if len(ret.Results) == 0 {
		return false
	}
	last := ret.Results[len(ret.Results)-1]
	_, isNil := last.(*ssa.Const)
	return last.Type() == errorType && !isNil
}

// Recurs reports whether a loop leads from an instruction to a target and back.
func (s *Search) Recurs(at ssa.Instruction) bool {
	return Walk(After(at), nil, func(instr ssa.Instruction) Step {
		if _, deferred := instr.(*ssa.Defer); !deferred && s.Hits(instr) && Leads(instr, at, nil) {
			return Halt
		}
		return Next
	})
}
