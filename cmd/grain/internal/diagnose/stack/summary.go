package stack

import (
	"slices"
	"strings"
)

// A Summary is what matters of a call stack.
type Summary struct {
	Frames       []Place // from the innermost to the outermost
	Owners       []Owner // of each frame
	Inner, Outer *Place  // the user's innermost and outermost lines, or nil
	Call         Call    // from Inner to the top
	Root         string  // the outermost function
	Op           Op      // what it would block on, going by its functions
	Traits
}

// None sums up a stack that is not known.
var None = &Summary{Call: Call{By: Std}}

// A Summarizer sums up the stacks of one program. Equal places in its summaries
// are equal pointers.
type Summarizer struct {
	*Owners
	places map[Place]*Place
}

// NewSummarizer returns a Summarizer that has seen no stack.
func NewSummarizer() *Summarizer { return &Summarizer{NewOwners(), map[Place]*Place{}} }

// Sum takes frames from the innermost to the outermost, and keeps them.
func (c *Summarizer) Sum(frames []Place) *Summary {
	if len(frames) == 0 {
		return None
	}
	s := &Summary{Frames: frames, Root: frames[len(frames)-1].Function, Call: Call{By: Std}}
	for _, f := range frames {
		c.Learn(f)
		s.mark(f.Function)
	}
	owners := make([]Owner, len(frames))
	for i, f := range frames {
		owners[i] = c.Of(f)
	}
	s.Owners = owners
	s.markRoot(owners[len(frames)-1])

	// The operation belongs to whoever called the primitive.
	top := slices.IndexFunc(frames, func(f Place) bool { return !Primitive(f.Function) })
	if top < 0 {
		return s
	}
	if top == 0 {
		s.Traits |= Closing
	}
	s.Call.By = owners[top]
	user := User
	if !slices.Contains(owners, User) {
		user = Dependency
	}
	for i, f := range frames {
		if owners[i] != user {
			continue
		}
		s.Outer = c.place(f)
		if s.Inner == nil {
			s.Inner = s.Outer
			if i > top {
				s.Call.Inside = frames[i-1].Function
			}
		}
	}
	return s
}

func (s *Summary) mark(function string) {
	if strings.HasSuffix(function, "onn).Read") || function == "net.(*pipe).Read" {
		s.Traits |= OnConn
	}
	for _, m := range marks {
		if strings.HasPrefix(function, m.prefix) {
			s.Traits |= m.traits
			if s.Op == Other {
				s.Op = m.op
			}
		}
	}
}

// Primitive reports whether a function is as good as part of the language.
func Primitive(function string) bool {
	pkg := PackageOf(function)
	return pkg == "runtime" || pkg == "sync" || pkg == "internal/sync" || function == "time.Sleep"
}

func (c *Summarizer) place(key Place) *Place {
	p := c.places[key]
	if p == nil {
		p = &key
		c.places[key] = p
	}
	return p
}

// BlockedOn returns what a goroutine with this stack blocks on. The reason is
// the runtime's, and empty for one that was blocked before the trace began.
func (s *Summary) BlockedOn(reason string) Op {
	op := Other
	switch reason {
	case "", "sync": // the latter covers locks, WaitGroups and the runtime's own semaphores
		op = s.Op
		// The tracer skips the frame of Lock where package sync has none of its own around it.
		if reason == "sync" && len(s.Frames) > 0 && PackageOf(s.Frames[0].Function) == "internal/sync" {
			op = Lock
		}
	case "chan send":
		op = Send
	case "chan receive":
		op = Receive
	case "select":
		op = Select
	case "forever":
		op = Forever
	case "sync.(*Cond).Wait":
		op = Cond
	case "sleep":
		op = Sleep
	case "network":
		op = Network
	}
	switch {
	case s.Has(Pacing):
		return Other
	case op == Network && !s.Has(OnSocket):
		return File
	case s.Has(OnConn) && (op.Channel() || op == Cond):
		return Network
	}
	return op
}

// markRoot gives the traits that follow from the outermost frame.
func (s *Summary) markRoot(owner Owner) {
	switch pkg := PackageOf(s.Root); {
	case owner == Tracer, pkg == "runtime/trace", pkg == "runtime" && s.Root != "runtime.main" && !s.Has(Initializing):
		s.Traits |= Nobodys
	case pkg == "testing" && !strings.Contains(s.Root, "RunParallel"):
		s.Traits |= ATest
	}
}
