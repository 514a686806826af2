package stack

// Traits are what the functions on a stack say that it is doing.
type Traits uint32

// The traits.
const (
	Accepting      Traits = 1 << iota // a connection, or a packet from anyone
	Serving                           // an HTTP connection
	ReadingRequest                    // on that connection
	Requesting                        // as a client, whatever it blocks on
	Preparing                         // or finishing: a part of a request other than its answer
	OnSocket
	OnConn // reading a connection, which may be made of channels
	Writing
	ReadingFile
	Closing // a channel, if it wakes a goroutine: a send or a receive would leave a frame of the runtime's
	Pacing  // waiting its turn on purpose, which no finding is about
	Nobodys // the goroutine is the runtime's own, or the tracer's
	ATest   // or a benchmark, but not one of the goroutines that a benchmark asks for
	Initializing
)

// Has reports whether t has any of u.
func (t Traits) Has(u Traits) bool { return t&u != 0 }

// marks gives traits and operations by how a function's name starts. Of the
// operations on a stack, the innermost counts.
var marks = []struct {
	prefix string
	traits Traits
	op     Op
}{
	{"internal/poll.(*FD).Accept", Accepting, 0},
	{"internal/poll.(*FD).ReadFrom", Accepting, 0},
	{"internal/poll.(*FD).ReadMsg", Accepting, 0},
	{"net/http.(*conn).serve", Serving, 0},
	{"net/http.(*connReader).Read", ReadingRequest, 0},
	{"net/http.(*http2serverConn).", Serving, 0},
	{"net/http/internal/http2.(*serverConn).", Serving, 0}, // from Go 1.27
	{"golang.org/x/net/http2.(*serverConn).", Serving, 0},
	{"net/http.(*Transport).roundTrip", Requesting, 0},
	{"net/http.(*bodyEOFSignal).", Requesting | Preparing, 0},
	{"net/http.http2transportResponseBody.", Requesting | Preparing, 0},
	{"net/http/internal/http2.transportResponseBody.", Requesting | Preparing, 0},
	{"golang.org/x/net/http2.transportResponseBody.", Requesting | Preparing, 0},
	{"golang.org/x/net/http2.(*ClientConn).roundTrip", Requesting, 0},
	{"net/http.(*Transport).getConn", Preparing, 0},
	{"net/http.(*persistConn).writeLoop", Preparing, 0},
	{"net/rpc.(*Client).Call", Requesting, 0},
	{"net.(*Dialer).Dial", Requesting, 0},
	{"net.(*Resolver).", Requesting, 0},
	{"database/sql.ctxDriver", Requesting, 0},
	{"net.(*netFD).", OnSocket, 0},
	{"net.(*rawConn).", OnSocket, 0},
	{"internal/poll.Splice", OnSocket, 0}, // io.Copy from a socket
	{"internal/poll.SendFile", OnSocket | Writing, 0},
	{"internal/poll.splicePump", Writing, 0},
	{"internal/poll.(*FD).Write", Writing, 0},
	{"internal/poll.(*FD).RawWrite", Writing, 0},
	{"os.(*File).Read", ReadingFile, 0},
	{"golang.org/x/time/rate.", Pacing, 0},
	{"testing.(*T).Parallel", Pacing, 0},
	{"internal/poll.(*FD).readLock", Pacing, 0}, // readers of one socket, which take turns to be idle
	{"net/http/pprof.Trace", Nobodys, 0},
	{"runtime.doInit", Initializing, 0},

	{"runtime.chansend", 0, Send},
	{"runtime.chanrecv", 0, Receive},
	{"runtime.selectgo", 0, Select},
	{"runtime.block", 0, Forever},
	{"sync.(*Mutex).Lock", 0, Lock},
	{"internal/sync.(*Mutex).Lock", 0, Lock}, // sync.Map's and unique's, from Go 1.24
	{"internal/sync.(*Mutex).lockSlow", 0, Lock},
	{"sync.(*RWMutex).Lock", 0, Lock},
	{"sync.(*RWMutex).RLock", 0, Lock},
	{"internal/poll.(*fdMutex).rwlock", 0, Lock},
	{"sync.(*Cond).Wait", 0, Cond},
	{"sync.(*WaitGroup).Wait", 0, WaitGroup},
	{"time.Sleep", 0, Sleep},
	{"internal/poll.(*pollDesc).wait", 0, Network},
}
