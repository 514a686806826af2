package loopback

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

// ErrWrongAnswer is wrapped by the error for any answer but 200 with Body.
var ErrWrongAnswer = errors.New("wrong answer")

// connectionLife bounds the load even if a server stops answering.
const connectionLife = 5 * time.Minute

// A script is what a client sends in one write.
type script struct {
	text     []byte
	requests int
}

// newScript has the header fields of an ordinary client, as parsing them is
// part of a server's cost.
func newScript(addr string, requests int, thenClose bool) script {
	request := "GET / HTTP/1.1\r\nHost: " + addr + "\r\nUser-Agent: grain-lab\r\nAccept: */*\r\nAccept-Encoding: gzip\r\n"
	if thenClose {
		request += "Connection: close\r\n"
	}
	return script{[]byte(strings.Repeat(request+"\r\n", requests)), requests}
}

// A client is one connection. It does as little as it can, to leave the CPU to
// the server.
type client struct {
	conn     *net.TCPConn
	in       *bufio.Reader
	response fasthttp.Response
}

func dial(addr string) (*client, error) {
	conn, err := net.DialTimeout("tcp", addr, 30*time.Second)
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn.(*net.TCPConn), in: bufio.NewReaderSize(conn, 2048)}
	// Closing with a reset leaves no TIME_WAIT behind, so ports do not run out.
	if err := errors.Join(c.conn.SetLinger(0), c.conn.SetDeadline(time.Now().Add(connectionLife))); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) close() { c.conn.Close() }

// exchange sends the script and checks every answer.
func (c *client) exchange(s script) error {
	if _, err := c.conn.Write(s.text); err != nil {
		return err
	}
	for range s.requests {
		if err := c.response.Read(c.in); err != nil {
			return err
		}
		if status, body := c.response.StatusCode(), c.response.Body(); status != fasthttp.StatusOK || string(body) != Body {
			return fmt.Errorf("%w: status %d with %.40q", ErrWrongAnswer, status, body)
		}
	}
	return nil
}
