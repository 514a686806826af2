package loopback

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"sync"
)

// Switches are the four techniques that fasthttp is credited with. The Small
// server can use each of them alone. It speaks just enough HTTP for this
// package's client.
type Switches struct {
	PooledRequests bool // request objects come from a sync.Pool
	ByteSlices     bool // text stays in one buffer, not in a string apiece
	NoHeaderMap    bool // header fields go in a slice, not in a map
	WorkerPool     bool // a goroutine outlives its connection and takes another
}

var smallResponse = fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(Body), Body)

func (sw Switches) serve(listener net.Listener, work func()) error {
	handle := newHandler(sw, work, func(_ *request[string], text []byte) string { return string(text) })
	if sw.ByteSlices {
		handle = newHandler(sw, work, (*request[[]byte]).buffer)
	}
	idle := make(chan net.Conn)
	defer close(idle)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if !sw.WorkerPool {
			go handle(conn)
			continue
		}
		select {
		case idle <- conn:
		default:
			go func() {
				handle(conn)
				for conn := range idle {
					handle(conn)
				}
			}()
		}
	}
}

type text interface{ string | []byte }

type field[T text] struct{ name, value T }

type request[T text] struct {
	method, path T
	header       map[string]T // or
	fields       []field[T]
	store        []byte // holds the text when T is []byte
}

// buffer copies text to the request's store.
func (r *request[T]) buffer(text []byte) []byte {
	if r.store == nil {
		r.store = make([]byte, 0, 256)
	}
	start := len(r.store)
	r.store = append(r.store, text...)
	return r.store[start:]
}

// keeper makes text from the read buffer last as long as the request.
type keeper[T text] func(*request[T], []byte) T

func newHandler[T text](sw Switches, work func(), keep keeper[T]) func(net.Conn) {
	requests := sync.Pool{New: func() any { return new(request[T]) }}
	// answer serves one request, and reports whether another may follow.
	answer := func(in *bufio.Reader, out *bufio.Writer) bool {
		var r *request[T]
		if sw.PooledRequests {
			r = requests.Get().(*request[T])
			defer requests.Put(r)
		} else {
			r = new(request[T])
		}
		if r.read(in, keep, !sw.NoHeaderMap) != nil || string(r.method) != "GET" || string(r.path) != "/" {
			return false
		}
		work()
		_, err := out.WriteString(smallResponse)
		return err == nil && string(r.get("Connection")) != "close"
	}
	return func(conn net.Conn) {
		defer conn.Close()
		in, out := bufio.NewReader(conn), bufio.NewWriter(conn)
		for more := true; more; {
			more = answer(in, out)
			if (!more || in.Buffered() == 0) && out.Flush() != nil {
				return
			}
		}
	}
}

func (r *request[T]) read(in *bufio.Reader, keep keeper[T], useMap bool) error {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return err
	}
	clear(r.header)
	r.fields, r.store = r.fields[:0], r.store[:0]
	if useMap && r.header == nil {
		r.header = map[string]T{}
	} else if !useMap && r.fields == nil {
		r.fields = make([]field[T], 0, 8)
	}
	method, rest, _ := bytes.Cut(line, []byte(" "))
	path, _, _ := bytes.Cut(rest, []byte(" "))
	r.method, r.path = keep(r, method), keep(r, path)
	for {
		line, err := in.ReadSlice('\n')
		name, value, isField := bytes.Cut(line, []byte(":"))
		if err != nil || !isField {
			return err
		}
		if value := keep(r, bytes.TrimSpace(value)); useMap {
			r.header[string(name)] = value
		} else {
			r.fields = append(r.fields, field[T]{keep(r, name), value})
		}
	}
}

func (r *request[T]) get(name string) T {
	for _, f := range r.fields {
		if string(f.name) == name {
			return f.value
		}
	}
	return r.header[name]
}
