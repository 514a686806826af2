package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A browser labours over a longer page. The terminal and the JSON have no limit.
const (
	maxPageRows  = 3000
	maxPagePlots = 80
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle template.CSS
)

// A page is a Document arranged for the template.
type page struct {
	*Document
	Style    template.CSS
	Warnings []string
	Tally    []verdictCount
	Groups   []claimGroup
	Anchors  map[string]string // of the sections that have claims, by ID
	Sections []pageSection
}

type pageSection struct {
	Section
	Anchor  string
	Claims  []Claim
	Figures []figure
	Tables  []pageTable
}

type pageTable struct {
	Table
	Classes []string // by column
	Spread  []bool   // by column: figures keep room for a Detail, so that they line up
	Across  int      // on a phone, the cells side by side under a row's name; 0 keeps the table's form
}

// HTML writes the document as one page that needs no other file and runs no
// script.
func HTML(w io.Writer, doc *Document) error {
	// Parsed here, not at start-up, which each of the lab's children would pay for.
	tmpl, err := template.New("page").Funcs(template.FuncMap{"sentence": sentence, "long": long, "unbroken": unbroken}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{Document: doc, Style: pageStyle, Warnings: slices.Clone(doc.warnings()), Tally: tally(doc.Claims)}
	if err := p.addSections(); err != nil {
		return err
	}
	p.groupClaims()
	return tmpl.Execute(w, p)
}

func (p *page) addSections() error {
	rows, plots := 0, 0
	taken := map[string]bool{"advice": true, "suspects": true, "verdicts": true, "about": true}
	for i, s := range p.Document.Sections {
		full := rows >= maxPageRows
		ps := pageSection{Section: s, Anchor: anchor(s.ID)}
		ps.Title = cmp.Or(s.Title, s.ID)
		if ps.Anchor == "" || taken[ps.Anchor] {
			ps.Anchor = fmt.Sprintf("section.%d", i+1)
		}
		taken[ps.Anchor] = true
		for _, t := range s.Tables {
			shown := min(len(t.Rows), max(0, maxPageRows-rows))
			rows += len(t.Rows)
			if t.Rows = t.Rows[:shown]; shown > 0 {
				ps.Tables = append(ps.Tables, pageTables(t.squared())...)
			}
		}
		if full {
			continue
		}
		for _, plot := range s.Plots {
			if plot = plot.drawable(); len(plot.Series) == 0 {
				continue
			}
			if plots++; plots > maxPagePlots {
				continue
			}
			f, err := newFigure(plot)
			if err != nil {
				return fmt.Errorf("plot %q: %w", plot.Title, err)
			}
			ps.Figures = append(ps.Figures, f)
		}
		for _, graph := range s.Graphs {
			f, err := graphFigure(graph)
			if err != nil {
				return fmt.Errorf("graph %q: %w", graph.Title, err)
			}
			ps.Figures = append(ps.Figures, f)
		}
		p.Sections = append(p.Sections, ps)
	}
	if rows > maxPageRows {
		p.Warnings = append(p.Warnings, fmt.Sprintf("this page shows the first %s of %s table rows; the terminal and --json give them all",
			digits(maxPageRows), digits(float64(rows))))
	}
	if plots > maxPagePlots {
		p.Warnings = append(p.Warnings, fmt.Sprintf("this page shows only the first %d plots", maxPagePlots))
	}
	return nil
}

func (p *page) groupClaims() {
	p.Groups, p.Anchors = p.claimsBySource(), map[string]string{}
	for _, c := range p.Claims {
		if at := slices.IndexFunc(p.Sections, func(s pageSection) bool { return s.ID == c.Experiment }); at >= 0 {
			p.Sections[at].Claims = append(p.Sections[at].Claims, c)
			p.Anchors[c.Experiment] = p.Sections[at].Anchor
		}
	}
}

// pageTables splits a squared table that is too wide for paper, and repeats the
// names of its rows.
func pageTables(t Table) []pageTable {
	const mostColumns = 8
	if len(t.Columns) <= mostColumns {
		return []pageTable{newPageTable(t)}
	}
	part := func(from, to int) Table {
		out := Table{Columns: slices.Concat(t.Columns[:1], t.Columns[from:to])}
		for _, row := range t.Rows {
			out.Rows = append(out.Rows, Row{slices.Concat(row.Cells[:1], row.Cells[from:to]), row.Highlight})
		}
		return out
	}
	half := (len(t.Columns) + 1) / 2
	left, right := part(1, half), part(half, len(t.Columns))
	left.Title = t.Title
	return append(pageTables(left), pageTables(right)...)
}

func newPageTable(t Table) pageTable {
	pt := pageTable{Table: t}
	for i := range pt.Columns {
		class := ""
		spread := pt.numeric(i) && slices.ContainsFunc(pt.Rows, func(r Row) bool { return r.Cells[i].Detail != "" })
		if spread {
			class = "n spread"
		} else if pt.numeric(i) {
			class = "n"
		}
		pt.Classes, pt.Spread = append(pt.Classes, class), append(pt.Spread, spread)
	}
	const fitAcross = 5
	if others := len(pt.Columns) - 1; others > 2 {
		lines := (others + fitAcross - 1) / fitAcross
		pt.Across = (others + lines - 1) / lines
	}
	return pt
}

// anchor turns an ID into the fragment of a link.
func anchor(id string) string {
	return strings.Join(strings.FieldsFunc(id, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "-")
}

// long reports whether a headline figure needs smaller type.
func long(figure string) bool { return utf8.RuneCountInString(figure) > 14 }

// unbroken reports whether a cell has a word so long that it may be split
// anywhere, rather than widen its column.
func unbroken(text string) bool { return slices.ContainsFunc(strings.Fields(text), long) }
