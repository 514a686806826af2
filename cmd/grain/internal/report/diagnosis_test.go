package report_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	page "github.com/grain/grain/cmd/grain/internal/diagnose/render"
	"github.com/grain/grain/cmd/grain/internal/report"
)

const deadlocked = `package main

import (
	"sync"
	"time"
)

var (
	mu    sync.Mutex
	inbox = map[string]chan int{"</text><img src=x>": make(chan int)}
)

func main() {
	for range 3 {
		go func() {
			mu.Lock()
			inbox["</text><img src=x>"] <- 1 // </code></pre><script>alert(1)</script>
			mu.Unlock()
		}()
	}
	go func() {
		time.Sleep(100 * time.Millisecond)
		mu.Lock()
		<-inbox["</text><img src=x>"]
		mu.Unlock()
	}()
	select {}
}
`

// The page of grain diagnose is tested here, where the browser's checks are.
func TestDiagnosisInBrowser(t *testing.T) {
	browser := startBrowser(t)
	script, err := os.ReadFile("testdata/inspect.js")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module app\n\ngo 1.26\n", "main.go": deadlocked} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("GOWORK", "off")
	out := report.Output{Dir: t.TempDir(), Stdout: io.Discard, Stderr: io.Discard}
	d, err := diagnose.Job{Out: &out, Stdin: strings.NewReader("")}.Packages(t.Context(), diagnose.Command{Patterns: []string{dir}})
	if err != nil || len(d.Findings) != 1 {
		t.Fatalf("want one finding, got %+v and %v", d, err)
	}
	if err := page.Publish(d, out); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(out.Dir, report.FileName)
	if plots := checkPage(browser, t, path, string(script)); plots != 3 {
		t.Errorf("the page has %d figures, want the graph and 2 plots", plots)
	}
	html, _ := os.ReadFile(path) // the browser has read it
	for _, want := range []string{"the cycle", "Goroutines in the dump", "&lt;img src=x&gt;"} {
		if !bytes.Contains(html, []byte(want)) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
