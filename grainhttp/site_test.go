package grainhttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
)

// A site is a real server on connections in memory, which fake time can follow.
type site struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newSite(t *testing.T, server *http.Server) *site {
	s := &site{conns: make(chan net.Conn), closed: make(chan struct{})}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(s) }()
	t.Cleanup(func() { server.Close() })
	return s
}

func (s *site) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *site) Close() error   { s.once.Do(func() { close(s.closed) }); return nil }
func (s *site) Addr() net.Addr { return &net.UnixAddr{} }

func (s *site) dial() net.Conn {
	client, server := net.Pipe()
	s.conns <- server
	return client
}

// send writes an HTTP/1 request as it stands to a new connection.
func (s *site) send(t *testing.T, request string) net.Conn {
	conn := s.dial()
	t.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	return conn
}

// client speaks that major version of HTTP. Over HTTP/2 its requests share one connection.
func (s *site) client(t *testing.T, proto int) *http.Transport {
	transport := &http.Transport{
		Protocols:   new(http.Protocols),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return s.dial(), nil },
	}
	transport.Protocols.SetHTTP1(proto == 1)
	transport.Protocols.SetUnencryptedHTTP2(proto == 2)
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// do sends a request on a new connection.
func (s *site) do(ctx context.Context, t *testing.T, proto int, method string, body io.Reader) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, "http://test/", body)
	if err != nil {
		return nil, err
	}
	return s.client(t, proto).RoundTrip(r)
}

// status is that of a whole answer, or 0.
func (s *site) status(t *testing.T, proto int, method string, body io.Reader) int {
	resp, err := s.do(t.Context(), t, proto, method, body)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

func inBubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func onBothProtocols(t *testing.T, name string, test func(t *testing.T, proto int)) {
	inBubble(t, name+"/HTTP1", func(t *testing.T) { test(t, 1) })
	inBubble(t, name+"/HTTP2", func(t *testing.T) { test(t, 2) })
}
