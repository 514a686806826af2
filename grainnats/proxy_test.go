package grainnats_test

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// A proxy keeps one port while the server behind it goes and comes. A client
// left to redial a freed port might reach some other test's server.
type proxy struct {
	net.Listener
	target atomic.Pointer[net.Addr] // nil while the server is down
	mute   atomic.Bool              // drop the server's next answer, and the connection
}

func newProxy(t *testing.T, target net.Addr) *proxy {
	p := &proxy{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	p.target.Store(&target)
	t.Cleanup(func() { p.Close() })
	go func() {
		for {
			client, err := p.Accept()
			if err != nil {
				return
			}
			go p.forward(client)
		}
	}()
	return p
}

func (p *proxy) url() string { return "nats://" + p.Addr().String() }

func (p *proxy) forward(client net.Conn) {
	defer client.Close()
	target := p.target.Load()
	if target == nil {
		return
	}
	server, err := net.Dial("tcp", (*target).String())
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, client) }()
	for buf := make([]byte, 4096); ; {
		n, err := server.Read(buf)
		if err != nil || p.mute.Swap(false) {
			return
		}
		_, _ = client.Write(buf[:n])
	}
}
