package activity

import (
	"slices"
	"strings"

	"golang.org/x/exp/trace"
)

// A stack is what matters of a call stack.
type stack struct {
	inner, outer *Place // the user's innermost and outermost lines, or nil
	call         Call   // from inner to the top
	root         string // the outermost function
	op           Op     // what it would block on, going by its functions
	traits
}

// traits are what the functions on a stack say that it is doing.
type traits uint16

const (
	accepting      traits = 1 << iota // a connection, or a packet from anyone
	serving                           // an HTTP connection
	readingRequest                    // on that connection
	requesting                        // as a client, whatever it blocks on
	preparing                         // or finishing: a part of a request other than its answer
	onSocket
	onConn // reading a connection, which may be made of channels
	writing
	readingFile
	closing // a channel, if it wakes a goroutine: a send or a receive would leave a frame of the runtime's
	pacing  // waiting its turn on purpose, which no finding is about
	nobodys // the goroutine is the runtime's own, or the tracer's
	aTest   // or a benchmark, but not one of the goroutines that a benchmark asks for
	initializing
)

func (t traits) has(u traits) bool { return t&u != 0 }

// marks gives traits and operations by how a function's name starts. Of the
// operations on a stack, the innermost counts.
var marks = []struct {
	prefix string
	traits traits
	op     Op
}{
	{"internal/poll.(*FD).Accept", accepting, 0},
	{"internal/poll.(*FD).ReadFrom", accepting, 0},
	{"internal/poll.(*FD).ReadMsg", accepting, 0},
	{"net/http.(*conn).serve", serving, 0},
	{"net/http.(*connReader).Read", readingRequest, 0},
	{"net/http.(*http2serverConn).", serving, 0},
	{"net/http.(*Transport).roundTrip", requesting, 0},
	{"net/http.(*bodyEOFSignal).", requesting | preparing, 0},
	{"net/http.(*Transport).getConn", preparing, 0},
	{"net/http.(*persistConn).writeLoop", preparing, 0},
	{"net/rpc.(*Client).Call", requesting, 0},
	{"net.(*Dialer).Dial", requesting, 0},
	{"net.(*Resolver).", requesting, 0},
	{"database/sql.ctxDriver", requesting, 0},
	{"net.(*netFD).", onSocket, 0},
	{"internal/poll.(*FD).Write", writing, 0},
	{"os.(*File).Read", readingFile, 0},
	{"golang.org/x/time/rate.", pacing, 0},
	{"testing.(*T).Parallel", pacing, 0},
	{"internal/poll.(*FD).readLock", pacing, 0}, // readers of one socket, which take turns to be idle
	{"net/http/pprof.Trace", nobodys, 0},
	{"runtime.doInit", initializing, 0},

	{"runtime.chansend", 0, Send},
	{"runtime.chanrecv", 0, Receive},
	{"runtime.selectgo", 0, Select},
	{"runtime.block", 0, Forever},
	{"sync.(*Mutex).Lock", 0, Lock},
	{"sync.(*RWMutex).Lock", 0, Lock},
	{"sync.(*RWMutex).RLock", 0, Lock},
	{"internal/poll.(*fdMutex).rwlock", 0, Lock},
	{"sync.(*Cond).Wait", 0, Cond},
	{"sync.(*WaitGroup).Wait", 0, WaitGroup},
	{"time.Sleep", 0, Sleep},
	{"internal/poll.(*pollDesc).wait", 0, Network},
}

// stacks sums up each stack of a generation of the trace once.
type stacks struct {
	owners owners
	known  map[trace.Stack]*stack
	places map[Place]*Place // so that places compare as pointers
}

var noStack = &stack{call: Call{By: Std}}

func (c *stacks) get(handle trace.Stack) *stack {
	if handle == trace.NoStack {
		return noStack
	}
	s := c.known[handle]
	if s == nil {
		s = c.sumUp(slices.Collect(handle.Frames()))
		c.known[handle] = s
	}
	return s
}

// sumUp takes frames from the innermost to the outermost.
func (c *stacks) sumUp(frames []trace.StackFrame) *stack {
	if len(frames) == 0 {
		return noStack
	}
	s := &stack{root: frames[len(frames)-1].Func, call: Call{By: Std}}
	for _, f := range frames {
		c.owners.learn(f)
		s.mark(f.Func)
	}
	owners := make([]Owner, len(frames))
	for i, f := range frames {
		owners[i] = c.owners.of(f)
	}
	s.markRoot(owners[len(frames)-1])

	// The operation belongs to whoever called the primitive.
	top := slices.IndexFunc(frames, func(f trace.StackFrame) bool { return !primitive(f.Func) })
	if top < 0 {
		return s
	}
	if top == 0 {
		s.traits |= closing
	}
	s.call.By = owners[top]
	user := User
	if !slices.Contains(owners, User) {
		user = Dependency
	}
	for i, f := range frames {
		if owners[i] != user {
			continue
		}
		s.outer = c.place(f)
		if s.inner == nil {
			s.inner = s.outer
			if i > top {
				s.call.Inside = frames[i-1].Func
			}
		}
	}
	return s
}

func (s *stack) mark(function string) {
	if strings.HasSuffix(function, "onn).Read") || function == "net.(*pipe).Read" {
		s.traits |= onConn
	}
	for _, m := range marks {
		if strings.HasPrefix(function, m.prefix) {
			s.traits |= m.traits
			if s.op == Other {
				s.op = m.op
			}
		}
	}
}

// primitive reports whether a function is as good as part of the language.
func primitive(function string) bool {
	pkg := packageOf(function)
	return pkg == "runtime" || pkg == "sync" || pkg == "internal/sync" || function == "time.Sleep"
}

func (c *stacks) place(f trace.StackFrame) *Place {
	key := Place{f.File, int(f.Line), f.Func}
	p := c.places[key]
	if p == nil {
		p = &key
		c.places[key] = p
	}
	return p
}

// blockedOn returns what a goroutine with this stack blocks on. The reason is
// the runtime's, and empty for one that was blocked before the trace began.
func (s *stack) blockedOn(reason string) Op {
	op := Other
	switch reason {
	case "", "sync": // the latter covers locks, WaitGroups and the runtime's own semaphores
		op = s.op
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
	case s.has(pacing):
		return Other
	case op == Network && !s.has(onSocket):
		return File
	case s.has(onConn) && (op.Channel() || op == Cond):
		return Network
	}
	return op
}

// markRoot gives the traits that follow from the outermost frame.
func (s *stack) markRoot(owner Owner) {
	switch pkg := packageOf(s.root); {
	case owner == tracer, pkg == "runtime/trace", pkg == "runtime" && s.root != "runtime.main" && !s.has(initializing):
		s.traits |= nobodys
	case pkg == "testing" && !strings.Contains(s.root, "RunParallel"):
		s.traits |= aTest
	}
}
