// Package tunetest has the checks that the tests of tune's packages share.
package tunetest

import (
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// ThroughFile has measure write a results file, and returns the document made
// from that file, with measure's error.
func ThroughFile(t *testing.T, describe func(*report.Document, *result.Set), measure func(*result.Writer) error) (*report.Document, error) {
	t.Helper()
	w, err := result.Create(t.TempDir(), result.Tune, nil)
	if err != nil {
		t.Fatal(err)
	}
	measureErr := measure(w)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	set, err := result.Load(w.Path())
	if err != nil {
		t.Fatalf("%v, after measuring gave: %v", err, measureErr)
	}
	doc := &report.Document{Set: set}
	describe(doc, set)
	return doc, measureErr
}

// Prose returns all the sentences and code of a document.
func Prose(doc *report.Document) string {
	parts := append([]string(nil), doc.Warnings...)
	for _, advice := range doc.Advice {
		parts = append(parts, advice.Text, advice.Code)
	}
	for _, section := range doc.Sections {
		parts = append(parts, section.Notes...)
	}
	return strings.Join(parts, "\n")
}

// WantText checks that text has every phrase.
func WantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// WantError checks that there is an error, and that it has every phrase.
func WantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	WantText(t, err.Error(), phrases...)
}

// WantAdvice checks the count that a document advises for its one subject.
func WantAdvice(t *testing.T, doc *report.Document, workers int, phrases ...string) {
	t.Helper()
	if len(doc.Tunings) != 1 || doc.Tunings[0].Workers != workers {
		t.Errorf("advice is %v, want %d:\n%s", doc.Tunings, workers, Prose(doc))
	}
	WantText(t, Prose(doc), phrases...)
}
