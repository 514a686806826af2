package report

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Terminal writes the document's tables, verdicts and advice.
func Terminal(out io.Writer, doc *Document) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, doc.Title, doc.Facts, doc.warnings())
	for _, s := range doc.Sections {
		fmt.Fprintln(w, "\n"+s.Title)
		for _, t := range s.Tables {
			fmt.Fprintln(w, t.Title, t.Columns)
			for _, row := range t.Rows {
				for _, c := range row.Cells {
					fmt.Fprint(w, c.Text, " ", c.Detail, "\t")
				}
				fmt.Fprintln(w)
			}
		}
		fmt.Fprintln(w, s.Notes)
	}
	for _, c := range doc.Claims {
		fmt.Fprintf(w, "%s\t%s\t%s\n", c.ID, c.Verdict, c.Reason)
	}
	for _, a := range doc.Advice {
		fmt.Fprintln(w, a.Topic, a.Figure, a.Text, a.Code)
	}
	return w.Flush()
}
