package render

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/owenrumney/go-sarif/v2/sarif"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// PublishSARIF prints the findings as SARIF 2.1.0, and saves the page.
func PublishSARIF(d *diagnose.Diagnosis, out report.Output) error {
	stdout := out.Stdout
	out.Stdout = io.Discard
	return errors.Join(Publish(d, out), writeSARIF(d, stdout))
}

func writeSARIF(d *diagnose.Diagnosis, w io.Writer) error {
	log, err := sarif.New(sarif.Version210)
	if err != nil {
		return err
	}
	run := sarif.NewRun(*sarif.NewSimpleTool("grain diagnose"))
	for _, c := range check.All {
		run.AddRule(c.Name).WithDescription(c.Doc)
	}
	for _, f := range d.Findings {
		text := f.Summary + " " + f.Advice
		result := sarif.NewRuleResult(f.Kind).WithLevel("error")
		result.AddLocation(sarifLocation(f.Place))
		for i, r := range f.Related {
			result.AddRelatedLocation(sarifLocation(r.Place).WithId(i + 1).WithMessage(sarif.NewTextMessage(sarifText(r.Message))))
		}
		text = sarifText(text)
		for i, r := range f.Related { // a pull request shows only the places that the message links to
			text += fmt.Sprintf("\n[%s](%d): %s", sarifText(r.String()), i+1, sarifText(r.Message))
		}
		run.AddResult(result.WithMessage(sarif.NewTextMessage(text)))
	}
	invocation := run.AddInvocation(d.Trouble() == nil || len(d.Findings) > 0)
	for _, warning := range d.Warnings() {
		invocation.AddTToolExecutionNotification(sarif.NewNotification().WithLevel("warning").WithTextMessage(sarifText(warning)))
	}
	log.AddRun(run)
	if err := log.PrettyWrite(w); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w)
	return err
}

// sarifText keeps Go's brackets from being read as a link.
var sarifText = strings.NewReplacer(`[`, `\[`, `]`, `\]`).Replace

func sarifLocation(p stack.Place) *sarif.Location {
	return sarif.NewLocationWithPhysicalLocation(sarif.NewPhysicalLocation().
		WithArtifactLocation(sarif.NewSimpleArtifactLocation(sarifURI(p.File))).
		WithRegion(sarif.NewRegion().WithStartLine(p.Line)))
}

// sarifURI returns a path relative to the current workspace or module. From
// outside one, it is relative to the file's own module.
func sarifURI(file string) string {
	here, _ := os.Getwd() // without it, Rel fails
	for _, root := range []string{above(here, "go.work"), above(here, "go.mod"), here, above(filepath.Dir(file), "go.mod")} {
		if path, err := filepath.Rel(root, file); root != "" && err == nil && filepath.IsLocal(path) {
			return (&url.URL{Path: filepath.ToSlash(path)}).String()
		}
	}
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}).String()
}

// above returns the nearest folder from dir upwards that has a file, or "".
func above(dir, name string) string {
	for ; filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return ""
}
