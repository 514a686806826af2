package main

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/grain/grain/cmd/grain/internal/tune"
	"github.com/grain/grain/cmd/grain/internal/tune/service"
	"github.com/grain/grain/cmd/grain/internal/tune/sweep"
)

const (
	maxConcurrency = 10_000
	maxBody        = 64 << 20 // bytes
)

// tuneFlags are the flags of "grain tune". Those that are zero when absent have
// one default for a package and another for a URL.
type tuneFlags struct {
	out         string
	json        bool
	concurrency int
	duration    seconds
	timeout     seconds

	bench string

	request  service.RequestOptions
	data     string
	requests int
	insecure bool
	cacert   string
	http1    bool
}

var (
	packageOnly = []string{"bench"}
	urlOnly     = []string{"request", "method", "header", "data", "requests", "insecure", "cacert", "http1.1", "allow-remote"}
)

func (f *tuneFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.out, "out", "", "save the results in `DIR` (default: a new folder under grain-results)")
	flags.BoolVar(&f.json, "json", false, "print one JSON object instead of tables")
	flags.IntVarP(&f.concurrency, "concurrency", "c", 0, "never run more than `N` calls or requests at once (default 256, though a sweep then also tries no limit)")
	flags.VarP(&f.duration, "duration", "z", "spend `TIME` on each sweep (default 20s), or on each step of a URL (default 1s)")
	flags.VarP(&f.timeout, "timeout", "t", "give up on a case of a sweep (default 2m) or a request (default 10s) after `TIME`")

	flags.StringVar(&f.bench, "bench", "", "package: run only the top-level benchmarks that match `REGEXP`")

	flags.StringVarP(&f.request.Method, "request", "X", "", "URL: the HTTP `METHOD` (default GET, or POST with --data)")
	flags.StringVarP(&f.request.Method, "method", "m", "", "URL: the same as -X `METHOD`")
	flags.StringArrayVarP(&f.request.Headers, "header", "H", nil, "URL: send `HEADER`, written 'Name: value'; may be repeated")
	flags.StringVarP(&f.data, "data", "d", "", "URL: send `BODY`; @FILE reads it from a file and @- from standard input")
	flags.IntVarP(&f.requests, "requests", "n", 100_000, "URL: send at most `N` requests in each step")
	flags.BoolVarP(&f.insecure, "insecure", "k", false, "URL: accept any TLS certificate")
	flags.StringVar(&f.cacert, "cacert", "", "URL: trust the certificate authorities in the PEM `FILE`")
	flags.BoolVar(&f.http1, "http1.1", false, "URL: speak HTTP/1.1 even where HTTP/2 is offered")
	flags.BoolVar(&f.request.AllowRemote, "allow-remote", false, "URL: allow a host other than loopback; make sure that you may put load on it")
}

// check finds flags that are out of range, or of no use with this kind of subject.
func (f *tuneFlags) check(cmd *cobra.Command, kind string, foreign []string) error {
	for _, name := range foreign {
		if cmd.Flags().Changed(name) {
			return usagef("--%s does not apply to a %s", name, kind)
		}
	}
	if cmd.Flags().Changed("concurrency") && (f.concurrency < 2 || f.concurrency > maxConcurrency) {
		return usagef("--concurrency must be from 2 to %d, not %d", maxConcurrency, f.concurrency)
	}
	if f.requests < 1 {
		return usagef("--requests must be at least 1, not %d", f.requests)
	}
	if _, err := regexp.Compile(f.bench); err != nil {
		return usagef("--bench: %w", err)
	}
	return nil
}

func (f *tuneFlags) openPackage(cmd *cobra.Command, pattern string) (tune.Subject, error) {
	if err := f.check(cmd, "package", urlOnly); err != nil {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Building the benchmarks of %s\n", pattern)
	return sweep.Open(cmd.Context(), pattern, sweep.Options{
		Bench:   f.bench,
		Ceiling: f.concurrency,
		Budget:  f.duration.or(defaultBudget),
		Timeout: f.timeout.or(defaultCaseTimeout),
	})
}

func (f *tuneFlags) openService(cmd *cobra.Command, url string) (tune.Subject, error) {
	err := f.check(cmd, "URL", packageOnly)
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("data") {
		if f.request.Body, err = readBody(f.data, cmd.InOrStdin()); err != nil {
			return nil, usagef("--data: %w", err)
		}
	}
	request, err := service.NewRequest(url, f.request)
	if err != nil {
		return nil, usageError{err}
	}
	roots, err := readRoots(f.cacert)
	if err != nil {
		return nil, usagef("--cacert: %w", err)
	}
	return service.Open(cmd.Context(), request, service.Options{
		Ceiling:  cmp.Or(f.concurrency, defaultConcurrency),
		Step:     f.duration.or(defaultStep),
		Requests: f.requests,
		Timeout:  f.timeout.or(defaultRequestTimeout),
		Insecure: f.insecure,
		Roots:    roots,
		HTTP1:    f.http1,
	})
}

// readBody returns the body that the value of --data stands for; never nil.
func readBody(data string, stdin io.Reader) ([]byte, error) {
	path, fromFile := strings.CutPrefix(data, "@")
	if !fromFile {
		return []byte(data), nil
	}
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	body, err := io.ReadAll(io.LimitReader(source, maxBody+1))
	if len(body) > maxBody {
		return nil, fmt.Errorf("the body is over the limit of %d MiB", maxBody>>20)
	}
	return body, err
}

// readRoots returns nil, which means the system's authorities, for no path.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// seconds is a flag for a positive duration. As with curl and hey, a bare
// number is in seconds.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("it must be a time above zero, such as 500ms, 5s or 2m")
	}
	*s = seconds(d)
	return nil
}

// String is empty when the flag is absent, so that help shows no second default.
func (s *seconds) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (*seconds) Type() string { return "duration" }

func (s *seconds) or(otherwise time.Duration) time.Duration {
	return cmp.Or(time.Duration(*s), otherwise)
}
