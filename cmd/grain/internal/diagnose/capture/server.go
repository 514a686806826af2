package capture

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/httpget"
)

const (
	defaultWindow = 5 * time.Second
	lateness      = 30 * time.Second // how long after the window the trace may still arrive

	pprofPath = "/debug/pprof"
	addPprof  = `Serve it with import _ "net/http/pprof", or name the address that has it`
)

// A Server is a live program that serves net/http/pprof.
type Server struct {
	Window time.Duration // how long it is traced

	url         *url.URL
	allowRemote bool
}

// NewServer checks an address: a server's root, or any page of its pprof. If
// window is 0, the URL's own "seconds" count, or else a default.
func NewServer(rawURL string, window time.Duration, allowRemote bool) (*Server, error) {
	if scheme, _, ok := strings.Cut(strings.ToLower(rawURL), "://"); ok && scheme != "http" && scheme != "https" {
		return nil, errors.New("the URL must start with http:// or https://")
	}
	u, loopback, err := httpget.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if !loopback && !allowRemote {
		return nil, fmt.Errorf("%s is not a loopback address, and tracing slows a server: if it is yours to trace, add --allow-remote", u.Hostname())
	}
	query := u.Query()
	asked, _ := time.ParseDuration(query.Get("seconds") + "s") // 0 if there is none
	window = cmp.Or(window, max(asked, 0), defaultWindow)
	query.Set("seconds", strconv.FormatFloat(window.Seconds(), 'f', -1, 64))
	u.Path, u.RawPath, u.RawQuery = tracePath(u.Path), "", query.Encode()
	return &Server{window, u, allowRemote}, nil
}

func tracePath(path string) string {
	path = strings.TrimRight(path, "/")
	if strings.HasSuffix(path, "/trace") {
		return path
	}
	prefix, _, _ := strings.Cut(path, pprofPath)
	return prefix + pprofPath + "/trace"
}

// String leaves out the user, the password and the query, which may be secret.
func (s *Server) String() string {
	return (&url.URL{Scheme: s.url.Scheme, Host: s.url.Host, Path: s.url.Path}).String()
}

// Open sends the one request, and returns the trace once it has begun to arrive.
func (s *Server) Open(ctx context.Context) (_ io.ReadCloser, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Window+lateness)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	resp, err := httpget.Get(ctx, s.url, s.allowRemote) //nolint:bodyclose // download.Close does
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case err != nil:
		return nil, fmt.Errorf("cannot get a trace from %s: %w", s, err)
	}
	body := &download{bufio.NewReader(resp.Body), resp.Body, cancel}
	if err := s.check(resp, body.Reader); err != nil {
		return nil, errors.Join(err, body.Close())
	}
	return body, nil
}

// check says why an answer is no trace. It quotes nothing, since the server
// could echo the request.
func (s *Server) check(resp *http.Response, body *bufio.Reader) error {
	head, _ := body.Peek(activity.HeaderSize) // a shorter answer is judged as it is
	status := strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	switch code := resp.StatusCode; {
	case code == http.StatusOK && activity.IsTrace(head):
		return activity.CheckHeader(head, s.String())
	case code == http.StatusOK || code == http.StatusNotFound:
		return fmt.Errorf("the server has no pprof: %s answered %s, without an execution trace. %s", s, status, addPprof)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s answered %s: give credentials in the URL, as in http://USER:PASSWORD@HOST", s, status)
	case code/100 == 3:
		return fmt.Errorf("%s answered %s, and redirects are not followed: name the address that serves pprof", s, status)
	case strings.HasPrefix(string(head), "Could not enable tracing"):
		return fmt.Errorf("%s is being traced already, and Go allows one trace at a time", s)
	}
	return fmt.Errorf("%s answered %s instead of a trace. Does it serve net/http/pprof?", s, status)
}

type download struct {
	*bufio.Reader
	body   io.Closer
	cancel context.CancelFunc
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}
