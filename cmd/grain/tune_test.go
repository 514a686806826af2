package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// A tuneRun is what came of one "grain tune".
type tuneRun struct {
	t                   *testing.T
	code                int
	stdout, stderr, dir string
}

func runTuneCommand(ctx context.Context, t *testing.T, args ...string) tuneRun {
	t.Helper()
	var stdout, stderr bytes.Buffer
	dir := filepath.Join(t.TempDir(), "out")
	code := run(ctx, slices.Concat([]string{"tune", "--json", "--out", dir}, args), &stdout, &stderr)
	return tuneRun{t, code, stdout.String(), stderr.String(), dir}
}

// exited checks the exit code and standard error.
func (r tuneRun) exited(code int, phrases ...string) tuneRun {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code %d, want %d:\n%s", r.code, code, r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stderr, phrase) {
			r.t.Errorf("%q is missing from:\n%s", phrase, r.stderr)
		}
	}
	return r
}

// advised checks whom the JSON advises, and that both files were saved.
func (r tuneRun) advised(names ...string) {
	r.t.Helper()
	var printed struct{ Advice []report.Tuning }
	if err := json.Unmarshal([]byte(r.stdout), &printed); err != nil {
		r.t.Fatalf("%v in:\n%s", err, r.stdout)
	}
	if !slices.EqualFunc(printed.Advice, names, func(a report.Tuning, name string) bool { return a.Name == name && a.Workers >= 1 }) {
		r.t.Fatalf("advice is %v, want some for %q", printed.Advice, names)
	}
	for _, name := range names {
		if !strings.Contains(r.saved(report.FileName), name) || !strings.Contains(r.saved(result.FileName), name) {
			r.t.Errorf("%s is missing from a saved file", name)
		}
	}
}

func (r tuneRun) saved(name string) string {
	r.t.Helper()
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(data)
}

// userModule makes a module outside the checkout, of testdata/tune.
func userModule(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	if err == nil {
		err = os.CopyFS(dir, os.DirFS("testdata/tune"))
	}
	if err == nil {
		const grain = "github.com/grain/grain"
		err = os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module user.test\ngo 1.26.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", grain, root), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOWORK", "off")
	t.Setenv("GOPROXY", "off")
	return dir
}

func TestTunePackage(t *testing.T) {
	t.Chdir(userModule(t))
	quickly := func(t *testing.T, args ...string) tuneRun {
		t.Helper()
		return runTuneCommand(t.Context(), t, append(args, "-z", "200ms", "-c", "4")...)
	}

	t.Run("sweeps", func(t *testing.T) {
		quickly(t, "user.test/sweeps").exited(0).advised("BenchmarkPrints", "BenchmarkSizes/n=(8)", "BenchmarkSizes/n=(80)")
	})
	t.Run("failures cost only their own sweep", func(t *testing.T) {
		quickly(t, "faults", "--bench", "Error|Panic|Sound").
			exited(exitFailed, "BenchmarkError failed", "item 5: no such row", "BenchmarkPanic failed", "panic: out of range").
			advised("BenchmarkSound")
	})
	t.Run("hang", func(t *testing.T) {
		quickly(t, "./faults", "--bench", "Hang", "-t", "500ms").exited(exitFailed, "no result for 500ms", "--timeout")
	})
	t.Run("interrupted", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel() }))
		defer server.Close()
		t.Setenv("INTERRUPT_URL", server.URL)
		r := runTuneCommand(ctx, t, "./faults", "--bench", "Interrupt", "-z", "200ms").exited(exitInterrupted)
		r.advised("BenchmarkInterrupt")
		if !strings.Contains(r.stdout, "was interrupted") {
			t.Errorf("no warning in:\n%s", r.stdout)
		}
	})
	for pattern, phrases := range map[string][]string{
		"./plain":   {"no benchmark in user.test/plain", "func BenchmarkWork(b *testing.B) {\n\tgrainbench.Sweep(b, "},
		"./broken":  {"cannot build", "broken_test.go:5:", "undefined: missing"},
		"./absent":  {"absent", "not found"},
		"./...":     {"2 packages", "user.test/faults", "user.test/sweeps"},
		"go.mod":    {"is a file"},
		"./none...": {"matches no package"},
	} {
		t.Run(pattern, func(t *testing.T) {
			r := quickly(t, pattern).exited(exitFailed, phrases...)
			if _, err := os.Stat(r.dir); err == nil {
				t.Error("an output folder was made with nothing to put in it")
			}
		})
	}
	t.Run("no go command", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		quickly(t, "./sweeps").exited(exitFailed, "needs the go command", "PATH")
	})
}

func TestTuneURLKeepsSecretsOut(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.Method != http.MethodPut || password+r.Header.Get("X-Key")+r.FormValue("a") != "hush1hush2hush3" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	body := filepath.Join(t.TempDir(), "body")
	if err := os.WriteFile(body, []byte("a=hush3"), 0o666); err != nil {
		t.Fatal(err)
	}

	r := runTuneCommand(t.Context(), t, strings.Replace(server.URL, "//", "//hush0:hush1@", 1)+"/?t=hush4",
		"-X", "PUT", "-H", "X-Key: hush2", "-d", "@"+body, "-c", "4", "-n", "50", "-t", "60").exited(0)
	r.advised(server.URL + "/?t=xxxxx")
	if all := r.stdout + r.stderr + r.saved(result.FileName) + r.saved(report.FileName); strings.Contains(all, "hush") {
		t.Errorf("a secret shows in:\n%s", all)
	}
	runTuneCommand(t.Context(), t, server.URL, "-t", "60").exited(exitFailed, "403 Forbidden")
}

func TestTuneURLInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 60 { // past the first step, which has at most 50
			cancel()
		}
	}))
	defer server.Close()
	runTuneCommand(ctx, t, server.URL, "-n", "50", "-t", "60").exited(exitInterrupted).advised(server.URL)
}

func TestTuneUsage(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	for want, args := range map[string][]string{
		"name one package or URL":         {},
		"--header does not apply":         {".", "-H", "A: b"},
		"--bench does not apply":          {server.URL, "--bench", "X"},
		"--bench: error parsing":          {".", "--bench", "("},
		"--concurrency must be from 2":    {server.URL, "-c", "0"},
		"--requests must be at least 1":   {server.URL, "-n", "0"},
		"a time above zero":               {server.URL, "-z", "-1"},
		"--data: open absent":             {server.URL, "-d", "@absent"},
		"go.mod holds no PEM certificate": {server.URL, "--cacert", "go.mod"},
		"header 1 is not of the form":     {server.URL, "-H", "A"},
	} {
		runTuneCommand(t.Context(), t, args...).exited(exitUsage, want)
	}
	if requests.Load() > 0 {
		t.Error("a command line that was refused still sent requests")
	}
}
