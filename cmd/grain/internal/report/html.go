package report

import (
	"fmt"
	"html"
	"io"
	"strings"
)

// HTML writes the document as one page that needs no other file.
func HTML(w io.Writer, doc *Document) error {
	var text strings.Builder
	if err := Terminal(&text, doc); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "<!doctype html><meta charset=utf-8><pre>%s</pre>", html.EscapeString(text.String()))
	return err
}
