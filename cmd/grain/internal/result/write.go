package result

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/secret"
)

// A Writer appends to a results file. Each call is one write of whole lines, so
// the file is readable whenever the process dies. It is not safe for
// concurrent use.
type Writer struct {
	file *os.File
}

// Create starts the results file in dir, which outdir.Prepare has made. It never
// replaces one. All configuration goes in here: benchstat would start a new
// table at a later change.
func Create(dir string, kind Kind, config []Config) (*Writer, error) {
	var head strings.Builder
	fmt.Fprintf(&head, "%s: %d\n%s: %s\n", formatKey, Format, kindKey, kind)
	for _, c := range config {
		if !validKey(c.Key) {
			return nil, fmt.Errorf("configuration key %q must be one lower-case word", c.Key)
		}
		if value := strings.Join(strings.Fields(c.Value), " "); value != "" {
			fmt.Fprintf(&head, "%s: %s\n", c.Key, value)
		}
	}
	file, err := outdir.Create(dir, FileName)
	if err != nil {
		return nil, fmt.Errorf("saving results: %w", err)
	}
	w := &Writer{file}
	if err := w.write(head.String()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return w, nil
}

func oneWord(s string) bool { return s != "" && !strings.ContainsFunc(s, unicode.IsSpace) }

// Path returns the path of the file.
func (w *Writer) Path() string { return w.file.Name() }

// Round marks the samples that follow as those of round n, so that Paired
// stays in step when a case misses a round.
func (w *Writer) Round(n int) error { return w.write(fmt.Sprintf("Round %d\n", n)) }

// Add appends one sample. The name has no spaces and no "Benchmark" prefix.
// Values that are NaN or infinite are left out.
func (w *Writer) Add(name string, iterations int, values ...Value) error {
	if !oneWord(name) {
		return fmt.Errorf("benchmark name %q must be one word", name)
	}
	var figures strings.Builder
	for _, v := range values {
		if !oneWord(v.Unit) {
			return fmt.Errorf("unit %q of %s must be one word", v.Unit, name)
		}
		if finite(v.Value) {
			fmt.Fprintf(&figures, "\t%s %s", strconv.FormatFloat(v.Value, 'f', -1, 64), v.Unit)
		}
	}
	if figures.Len() == 0 {
		return fmt.Errorf("sample of %s has no finite value", name)
	}
	return w.write(fmt.Sprintf("Benchmark%s\t%d%s\n", name, max(iterations, 1), &figures))
}

// maxNote keeps a note, which may quote a crashed child's output, within the
// line length that benchstat reads.
const maxNote = 4000

// Note appends a note. Its text may hold anything: secrets are masked, and a
// very long text is cut.
func (w *Writer) Note(n Note) error {
	if !oneWord(n.Kind) {
		return fmt.Errorf("note kind %q must be one word", n.Kind)
	}
	if n.Text = secret.Text(n.Text); len(n.Text) > maxNote {
		n.Text = strings.ToValidUTF8(n.Text[:maxNote], "") + "…"
	}
	return w.write(fmt.Sprintf("Note %s %q %q\n", n.Kind, n.Name, n.Text))
}

func (w *Writer) write(lines string) error {
	if _, err := w.file.WriteString(lines); err != nil {
		return fmt.Errorf("saving results: %w", err)
	}
	return nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }
