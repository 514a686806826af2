package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/grain/grain/cmd/grain/internal/outdir"
)

// FileName is the name of the page in an output folder.
const FileName = "report.html"

// Output says where a report goes.
type Output struct {
	Dir      string    // an existing folder, for report.html
	JSON     bool      // print JSON instead of tables
	Markdown bool      // print Markdown instead
	Tables   bool      // print the tables of a brief document too
	Stdout   io.Writer // gets the tables or the JSON
	Stderr   io.Writer // is told where the page is
}

// Publish prints the document and saves its page. If one fails, the other is
// still done.
func Publish(doc *Document, out Output) error {
	// The page comes first: a closed pipe on standard output ends the process.
	path, saveErr := SavePage(doc, out.Dir)
	printErr := Print(doc, out)
	if saveErr == nil {
		fmt.Fprintf(out.Stderr, "Report: %s\n", path)
	}
	return errors.Join(saveErr, printErr)
}

// Print writes the document to standard output, in the form that was asked for.
func Print(doc *Document, out Output) error {
	if out.Tables {
		doc.Brief = false
	}
	render := Terminal
	if out.JSON {
		render = JSON
	} else if out.Markdown {
		render = Markdown
	}
	return render(out.Stdout, doc)
}

// SavePage writes report.html, or report-2.html and so on beside an earlier one.
func SavePage(doc *Document, dir string) (string, error) {
	var page bytes.Buffer
	if err := HTML(&page, doc); err != nil {
		return "", fmt.Errorf("drawing the report: %w", err)
	}
	name := FileName
	for n := 2; ; n++ {
		file, err := outdir.Create(dir, name)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprintf("report-%d.html", n)
			continue
		}
		if err == nil {
			_, err = page.WriteTo(file)
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			return "", fmt.Errorf("saving the report: %w", err)
		}
		return file.Name(), nil
	}
}
