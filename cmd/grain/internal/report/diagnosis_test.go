package report_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime/trace"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	page "github.com/grain/grain/cmd/grain/internal/diagnose/render"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// The page of grain diagnose is tested here, where the browser's checks are.
func TestDiagnosisInBrowser(t *testing.T) {
	var recorded bytes.Buffer
	if err := trace.Start(&recorded); err != nil {
		t.Skip("these tests are being traced:", err)
	}
	stuck := make(chan int)
	for range 200 {
		go func() { <-stuck }() // </code></pre><img src=x><script>alert(1)</script>
		time.Sleep(time.Millisecond)
	}
	trace.Stop()
	close(stuck)

	out := report.Output{Dir: t.TempDir(), Stdout: io.Discard, Stderr: io.Discard}
	d, err := diagnose.Job{Out: &out, Stdin: &recorded}.StandardInput(t.Context())
	if err != nil || len(d.Findings) != 1 {
		t.Fatalf("want one finding, got %+v and %v", d, err)
	}
	script, err := os.ReadFile("testdata/inspect.js")
	if err == nil {
		err = page.Publish(d, out)
	}
	if err != nil {
		t.Fatal(err)
	}
	if plots := checkPage(startBrowser(t), t, filepath.Join(out.Dir, report.FileName), string(script)); plots != 2 {
		t.Errorf("the page has %d plots, want 2", plots)
	}
}
