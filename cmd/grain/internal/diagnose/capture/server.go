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
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/httpget"
	"github.com/grain/grain/cmd/grain/internal/outdir"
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

// Capture saves a trace in the folder dir, with a dump from before it and one
// from after it. It fails only if the server gives nothing. When ctx ends, it
// keeps what it has.
func (s *Server) Capture(ctx context.Context, dir string) (*Evidence, error) {
	e := &Evidence{Dir: dir, Subject: s.String()}
	dumpErr := s.download(ctx, e, EarlierDumpFile, s.page("goroutine", "debug", "2"), isDump)
	start := time.Now()
	traceErr := s.download(ctx, e, TraceFile, s.url, isTrace)
	if errors.As(traceErr, new(*os.PathError)) || dumpErr != nil && e.File(TraceFile) == "" {
		return nil, cmp.Or(ctx.Err(), traceErr)
	}

	if e.File(TraceFile) == "" {
		// This is empty unless the server has turned it on.
		_ = s.download(ctx, e, MutexFile, s.page("mutex", "seconds", fmt.Sprint(max(1, int(s.Window.Seconds())))), isProfile)
		select { // two dumps show more if they are apart
		case <-time.After(s.Window - time.Since(start)):
		case <-ctx.Done():
		}
	}
	if dumpErr == nil {
		// The leak profile's dump has all goroutines, and marks the leaked ones.
		e.LeakCheck = s.download(ctx, e, DumpFile, s.page("goroutineleak", "debug", "2"), isDump) == nil
		if e.File(DumpFile) == "" {
			dumpErr = s.download(ctx, e, DumpFile, s.page("goroutine", "debug", "2"), isDump)
		}
	}
	for _, err := range []error{traceErr, dumpErr} {
		if err != nil {
			e.Warnings = append(e.Warnings, err.Error())
		}
	}
	return e, e.Save()
}

// page returns the address of another of pprof's pages, with one parameter set.
func (s *Server) page(name, key, value string) *url.URL {
	u, query := *s.url, s.url.Query()
	query.Del("seconds")
	query.Set(key, value)
	u.Path, u.RawQuery = path.Join(path.Dir(u.Path), name), query.Encode()
	return &u
}

// A content is what a page must start with.
type content struct {
	name  string
	start *regexp.Regexp
}

var (
	isTrace   = content{"an execution trace", regexp.MustCompile(`^go 1\.\d+ trace\x00`)}
	isDump    = content{"a dump of goroutines", regexp.MustCompile(`^goroutine `)}
	isProfile = content{"a profile", regexp.MustCompile(`^\x1f`)}
)

// download saves a page as one of e's files. A file that has begun to arrive is kept.
func (s *Server) download(ctx context.Context, e *Evidence, name string, page *url.URL, want content) error {
	ctx, cancel := context.WithTimeout(ctx, s.Window+lateness)
	defer cancel()
	shown := (&Server{url: page}).String()
	resp, err := httpget.Get(ctx, page, s.allowRemote)
	if err != nil {
		return fmt.Errorf("cannot get %s from %s: %w", want.name, shown, err)
	}
	defer resp.Body.Close()
	body := bufio.NewReader(resp.Body)
	head, _ := body.Peek(64) // a shorter answer is judged as it is
	if resp.StatusCode != http.StatusOK || !want.start.Match(head) {
		return refusal(shown, resp.StatusCode, string(head), want)
	}
	file, err := outdir.Create(e.Dir, name)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, body); err != nil && !errors.As(err, new(*os.PathError)) { // the connection, not the disk
		err = fmt.Errorf("the download of %s ended early, so it is cut short", want.name)
	}
	return errors.Join(err, file.Close())
}

// refusal says why an answer is not what was asked for. It quotes nothing, since
// the server could echo the request.
func refusal(page string, code int, head string, want content) error {
	status := strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code)))
	switch {
	case code == http.StatusOK || code == http.StatusNotFound:
		return fmt.Errorf("the server has no pprof there: %s answered %s, without %s. %s", page, status, want.name, addPprof)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s answered %s: give credentials in the URL, as in http://USER:PASSWORD@HOST", page, status)
	case code/100 == 3:
		return fmt.Errorf("%s answered %s, and redirects are not followed: name the address that serves pprof", page, status)
	case strings.HasPrefix(head, "Could not enable tracing"):
		return fmt.Errorf("%s is being traced already, and Go allows one trace at a time", page)
	case strings.HasPrefix(head, "profile duration exceeds server's WriteTimeout"): // up to Go 1.22
		return fmt.Errorf("%s gives no trace that is as long as the server's WriteTimeout: ask for a shorter one with -z", page)
	}
	return fmt.Errorf("%s answered %s instead of %s. Does it serve net/http/pprof?", page, status, want.name)
}
