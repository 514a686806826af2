package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// A diagnoseRun is one "grain diagnose --json", in a process of its own.
type diagnoseRun struct {
	*exec.Cmd
	t              *testing.T
	out            string
	stdout, stderr bytes.Buffer
	printed        struct {
		Exit     struct{ Status string }
		Warnings []string
		Findings []struct {
			Kind, File, Function, Summary, Advice string
			Line                                  int
		}
		Sites []struct{ Line, Started, Peak int }
	}
}

func diagnoseIn(t *testing.T, dir string, args ...string) *diagnoseRun {
	r := &diagnoseRun{t: t, out: filepath.Join(t.TempDir(), "out")}
	r.Cmd = exec.CommandContext(t.Context(), "grain", slices.Concat([]string{"diagnose", "--json", "--out", r.out}, args)...)
	r.Dir, r.Stdout, r.Stderr = dir, &r.stdout, &r.stderr
	r.Env = append(r.Environ(), "GOWORK=", "GOPROXY=off")
	return r
}

// exits runs the command to its end, and checks its code and standard error.
func (r *diagnoseRun) exits(code int, phrases ...string) *diagnoseRun {
	r.t.Helper()
	finish := r.Run
	if r.Process != nil {
		finish = r.Wait
	}
	if err := finish(); r.ProcessState.ExitCode() != code {
		r.t.Fatalf("%q: %v, want exit code %d:\n%s", r.Args[5:], err, code, &r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stderr.String(), phrase) {
			r.t.Errorf("%q is missing from:\n%s", phrase, &r.stderr)
		}
	}
	if err := json.Unmarshal(r.stdout.Bytes(), &r.printed); err != nil && r.stdout.Len() > 0 {
		r.t.Fatalf("%v in:\n%s", err, &r.stdout)
	}
	return r
}

func (r *diagnoseRun) foundLeakIn(file string, line int) *diagnoseRun {
	r.t.Helper()
	all := r.printed.Findings
	if len(all) != 1 || all[0].Kind != "leak" || filepath.Base(all[0].File) != file || all[0].Line != line ||
		all[0].Function == "" || all[0].Summary == "" || all[0].Advice == "" {
		r.t.Fatalf("want a leak at %s:%d, got:\n%s%s", file, line, &r.stdout, &r.stderr)
	}
	return r
}

func (r *diagnoseRun) foundTheAppsLeak() *diagnoseRun {
	r.t.Helper()
	return r.foundLeakIn("main.go", 23)
}

func (r *diagnoseRun) printedThat(phrases ...string) *diagnoseRun {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout.String(), phrase) {
			r.t.Errorf("%q is missing from:\n%s", phrase, &r.stdout)
		}
	}
	return r
}

// filesOf returns the contents of the files under dir.
func filesOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// leakyModule copies testdata/diagnose out of the checkout, with more files, and
// checks at the end that nothing has touched it.
func leakyModule(t *testing.T, more map[string]string) string {
	dir := filepath.Join(t.TempDir(), "my module")
	files := filesOf(t, "testdata/diagnose")
	maps.Copy(files, more)
	for name, text := range files {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o777) // WriteFile fails if this has
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		if after := filesOf(t, dir); !maps.Equal(after, files) {
			t.Errorf("the module has changed, and holds %v", slices.Sorted(maps.Keys(after)))
		}
	})
	return dir
}

func TestDiagnoseAProgramHoweverItEnds(t *testing.T) {
	dir := leakyModule(t, nil)
	for end, status := range map[string]string{"return": "0", "again": "0", "exit": "7", "fatal": "1", "panic": "2"} {
		r := diagnoseIn(t, dir, "./app", "--", end).exits(0).foundTheAppsLeak()
		if r.printed.Exit.Status != "exit status "+status || strings.Contains(strings.Join(r.printed.Warnings, ""), "cut short") && end != "panic" {
			t.Errorf("%s: %s", end, &r.stdout)
		}
		if !slices.Contains(r.printed.Sites, struct{ Line, Started, Peak int }{23, 150, 150}) {
			t.Errorf("%s: the sites are %v", end, r.printed.Sites)
		}
	}
	diagnoseIn(t, dir, "./app", "-z", "1s", "--", "serve").exits(0).printedThat("stopped after 1s", `"warnings": []`)
}

func TestDiagnoseGivesAProgramItsInput(t *testing.T) {
	dir := leakyModule(t, nil)
	r := diagnoseIn(t, dir, "user.test/app", "--check", "--", "echo", "--json", "a b")
	r.Stdin = strings.NewReader("typed")
	r.exits(0, `args ["--json" "a b"], input "typed"`, "my module\n").printedThat(`"findings": []`, `"sites": []`)

	r = diagnoseIn(t, dir, "app/main.go", "--json=false", "--", "echo")
	if err := r.Run(); err != nil || !strings.Contains(r.stdout.String(), "No findings") || strings.Contains(r.stdout.String(), "args") {
		t.Errorf("%v:\n%s%s", err, &r.stdout, &r.stderr)
	}
}

func TestDiagnoseAfterCtrlC(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	dir := leakyModule(t, nil)
	for end, want := range map[string]string{"graceful": "(exit status 0)", "stubborn": "(signal: killed)"} {
		r := diagnoseIn(t, dir, "./app", "--", end)
		r.Stderr = nil
		stderr, err := r.StderrPipe()
		if err != nil || r.Start() != nil {
			t.Fatal("cannot start grain", err)
		}
		for lines := bufio.NewScanner(io.TeeReader(stderr, &r.stderr)); lines.Scan(); {
			if lines.Text() == "ready" {
				_ = r.Process.Signal(os.Interrupt) // the exit code shows whether it came
			}
		}
		r.exits(exitInterrupted, "Report: ").printedThat("stopped by Ctrl-C "+want, `"started": 150`, `"warnings": []`)
	}
}

func TestDiagnoseTestsAndBenchmarks(t *testing.T) {
	dir := leakyModule(t, nil)
	diagnoseIn(t, dir, "./lib", "--run", "Leaks", "--check").exits(exitGate, "PASS", "--check").foundLeakIn("lib.go", 7)
	diagnoseIn(t, dir, "./lib", "--bench", ".", "--", "-test.benchtime=1x").exits(0, "BenchmarkLeaks").foundLeakIn("lib.go", 7)
	diagnoseIn(t, dir, "./lib", "--run", "ItsFolder", "--check").exits(0, "PASS")
	diagnoseIn(t, dir, "./lib", "--run", "Fails").exits(0, "as it should").printedThat("the program failed (exit status 1)")
	diagnoseIn(t, dir, "./lib", "--run", "Fails", "--check").exits(exitFailed, "--check: the program failed")
}

func TestDiagnoseTestsWithAMainOfTheirOwn(t *testing.T) {
	dir := leakyModule(t, map[string]string{"lib/main_test.go": `package lib

import ("os"; "runtime/trace"; "testing"; "time")

func TestMain(m *testing.M) {
	if m.Run(); trace.IsEnabled() { os.Exit(9) } // a check for leaks would find the tracer
}
func TestExits(t *testing.T) { TestLeaks(t); os.Exit(7) }
func TestHangs(t *testing.T) { time.Sleep(time.Hour) }
`})
	diagnoseIn(t, dir, "./lib", "--run", "Leaks").exits(0).printedThat("exit status 0").foundLeakIn("lib.go", 7)
	diagnoseIn(t, dir, "./lib", "--run", "Exits").exits(0).printedThat("exit status 7").foundLeakIn("lib.go", 7)
	diagnoseIn(t, dir, "./lib", "--run", "Hangs", "-z", "3s").exits(0).printedThat("stopped after 3s", "the tests did not finish")
}

func TestDiagnoseInAWorkspaceOrWithVendoring(t *testing.T) {
	const user = "package main\n\nimport \"other.test/pool\"\n\nfunc main() { pool.Leak() }\n"
	pool := strings.Replace(filesOf(t, "testdata/diagnose")["lib/lib.go"], "package lib", "package pool", 1)
	diagnoseIn(t, leakyModule(t, map[string]string{
		"use/main.go": user, "go.work": "go 1.21\nuse .\nuse ./other\n",
		"other/go.mod": "module other.test\ngo 1.21\n", "other/pool/lib.go": pool,
	}), "./use").exits(0).foundLeakIn("lib.go", 7)

	// A vendored pool is not the user's, so its goroutines belong to the line that calls it.
	r := diagnoseIn(t, leakyModule(t, map[string]string{
		"use/main.go": user, "go.mod": "module user.test\ngo 1.21\nrequire other.test v1.0.0\n",
		"vendor/modules.txt": "# other.test v1.0.0\n## explicit\nother.test/pool\n", "vendor/other.test/pool/lib.go": pool,
	}), "./use").exits(0)
	if !slices.Contains(r.printed.Sites, struct{ Line, Started, Peak int }{5, 150, 150}) {
		t.Errorf("the sites are %v", r.printed.Sites)
	}
}

func TestDiagnoseAKeptTrace(t *testing.T) {
	dir := leakyModule(t, nil)
	first := diagnoseIn(t, dir, "./app", "--", "return").exits(0)
	saved := filesOf(t, first.out)
	if page := saved["report.html"]; !strings.Contains(page, "&lt;script&gt;alert(1)") || strings.Contains(page, "<script>") {
		t.Errorf("the source line is not text in the page")
	}
	diagnoseIn(t, dir, filepath.Join(first.out, "trace.out")).exits(0).foundTheAppsLeak()
	diagnoseIn(t, dir, first.out, "--check").exits(exitGate).foundTheAppsLeak()
	diagnoseIn(t, dir, "./app", "--out", first.out).exits(exitFailed, "already holds trace.out")

	piped := func(trace string, args ...string) *diagnoseRun {
		r := diagnoseIn(t, dir, append(args, "-")...)
		r.Stdin = strings.NewReader(trace)
		return r
	}
	piped(saved["trace.out"]).exits(0).foundTheAppsLeak().printedThat(`"warnings": []`)
	piped(saved["trace.out"] + "\x01\x09").exits(0).foundTheAppsLeak().printedThat("cut short")
	piped(saved["trace.out"][:200]).exits(0).printedThat("none of it can be read")
	piped(saved["trace.out"][:200], "--check").exits(exitFailed, "no part of the trace")
	piped("").exits(exitFailed, "standard input is empty")
}

func TestDiagnoseStopsWaitingForInputWhenInterrupted(t *testing.T) {
	stdin, w := io.Pipe()
	defer w.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		_, _ = w.Write([]byte("go 1.26 trace\x00\x00\x00" + strings.Repeat("\x01", 100))) // it returns once that is read
		_, _ = w.Write([]byte{1})
		interrupt()
	}()
	var stdout bytes.Buffer
	cmd := newDiagnoseCommand()
	cmd.SetArgs([]string{"-", "--out", t.TempDir()})
	cmd.SetIn(stdin)
	cmd.SetOut(&stdout)
	cmd.SetErr(io.Discard)
	if err := cmd.ExecuteContext(ctx); err != nil || !strings.Contains(stdout.String(), "reading was interrupted") {
		t.Errorf("%v:\n%s", err, &stdout)
	}
}

func TestDiagnoseALiveServer(t *testing.T) {
	dir, binary := leakyModule(t, nil), filepath.Join(t.TempDir(), "app.exe")
	build := exec.Command("go", "build", "-o", binary, "./app")
	build.Dir, build.Env = dir, append(build.Environ(), "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server := exec.CommandContext(t.Context(), binary, "serve")
	stdout, err := server.StdoutPipe()
	if err != nil || server.Start() != nil {
		t.Fatal("cannot start the server", err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // it has been killed
	address, _ := bufio.NewReader(stdout).ReadString('\n')

	r := diagnoseIn(t, dir, "http://me:hunter2@"+strings.TrimSpace(address)+"/debug/pprof/?key=hunter2", "-z", "1500ms").exits(0).foundTheAppsLeak()
	saved := filesOf(t, r.out)
	if all := r.stdout.String() + r.stderr.String() + saved["report.html"]; strings.Contains(all, "hunter2") || saved["trace.out"] == "" {
		t.Errorf("a secret is shown, or no trace kept:\n%s%s", &r.stdout, &r.stderr)
	}
}

func TestDiagnoseAServerWithoutATrace(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"answered 404 Not Found, without an execution trace. Serve it with": http.NotFound,
		"no pprof":                   func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "<html>"+r.URL.String()) },
		"give credentials":           func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"traced already": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "Could not enable tracing: execution tracer already enabled", http.StatusInternalServerError)
		},
		"ask for a shorter one with -z": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "profile duration exceeds server's WriteTimeout", http.StatusBadRequest)
		},
		"format of Go 1.99":             func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "go 1.99 trace\x00\x00\x00") },
		"cannot get an execution trace": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); requests.Add(1) > 2 || password != "hunter2" {
				t.Errorf("%s: request %d has the password %q", want, requests.Load(), password)
			}
			answer(w, r)
		}))
		r := diagnoseIn(t, t.TempDir(), "me:hunter2@"+server.Listener.Addr().String()+"?key=hunter2").exits(exitFailed, want)
		if server.Close(); strings.Contains(r.stderr.String(), "hunter2") {
			t.Errorf("a secret is shown: %s", &r.stderr)
		}
	}
}

func TestDiagnoseNamesTheCause(t *testing.T) {
	dir := leakyModule(t, nil)
	for _, test := range []struct {
		args string
		code int
		want string
	}{
		{"", exitUsage, "name a file, a package or a URL"},
		{"./app return", exitUsage, "go after --"},
		{"go.mod -z 1s", exitUsage, "--duration does not apply to a file"},
		{"go.mod -- x", exitUsage, "do not apply to a file"},
		{"./app --allow-remote", exitUsage, "does not apply to a package"},
		{"./lib --run (", exitUsage, "--run: error parsing regexp"},
		{"go.mod", exitFailed, "go.mod is not a Go execution trace"},
		{"missing.out", exitFailed, "missing.out is not a file, nor a package"},
		{"./app/...", exitFailed, "no package in ./app/... has a test"},
		{"./app --json --sarif", exitUsage, "none of the others can be"},
		{"./broken", exitFailed, "undefined: missing"},
		{"./early", exitFailed, "before tracing could begin"},
		{"./lib", exitFailed, "not a main package: choose its tests with --run"},
		{"./lib --run Nothing", exitFailed, `no test in user.test/lib matches "Nothing"`},
		{"./lib --bench Fails", exitFailed, "no benchmark in"},
	} {
		if r := diagnoseIn(t, dir, strings.Fields(test.args)...).exits(test.code, test.want); r.stdout.Len() > 0 {
			t.Errorf("%s printed %s", test.args, &r.stdout)
		}
	}
}
