package grainnats_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// A proxy keeps one port while the server behind it goes and comes. A client
// left to redial a freed port might reach some other test's server.
type proxy struct {
	net.Listener
	target atomic.Pointer[net.Addr] // nil while the server is down
	mute   atomic.Bool              // drop the server's next answer, and the connection
	rate   atomic.Int64             // bytes a second each way; 0 for no limit, and below that nothing arrives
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
	go p.carry(server, client, new(atomic.Bool))
	p.carry(client, server, &p.mute)
}

func (p *proxy) carry(to, from net.Conn, mute *atomic.Bool) {
	defer from.Close()
	for buf := make([]byte, 4096); ; {
		n, err := from.Read(buf)
		if err != nil || mute.Swap(false) {
			return
		}
		rate := p.rate.Load()
		if rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if rate >= 0 {
			_, _ = to.Write(buf[:n])
		}
	}
}
