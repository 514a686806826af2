package report

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	gutter = "  "
	// minTextWidth is as narrow as wrapping makes a column of words.
	minTextWidth = 16
)

// A column is the layout of one column of a table on the terminal.
type column struct {
	index   int
	width   int
	detail  int // the part of width that is kept for Cell.Detail
	least   int // the width that it can shrink to
	numeric bool
}

// table lays out t within the screen's width. Table libraries style each cell
// on its own, which takes too long for a file of 100,000 benchmarks.
func (s *screen) table(t Table) {
	if len(t.Rows) == 0 {
		return
	}
	t = t.squared()
	room := s.width - len(indent)
	columns := measureColumns(t)
	s.line("")
	s.paragraph(indent, t.Title, bold)

	// Columns that do not fit go into a further table, beside the names again.
	for rest := columns[1:]; ; s.line("") {
		part := []column{columns[0]}
		for len(rest) > 0 && (len(part) == 1 || span(append(part, rest[0]), func(c column) int { return c.least }) <= room) {
			part, rest = append(part, rest[0]), rest[1:]
		}
		s.tablePart(t, shrink(part, room))
		if len(rest) == 0 {
			return
		}
	}
}

func measureColumns(t Table) []column {
	columns := make([]column, len(t.Columns))
	for i, heading := range t.Columns {
		c := column{index: i, numeric: t.numeric(i)}
		for _, row := range t.Rows {
			c.width = max(c.width, ansi.StringWidth(printable(row.Cells[i].Text)))
			if detail := row.Cells[i].Detail; detail != "" {
				c.detail = max(c.detail, 1+ansi.StringWidth(printable(detail)))
			}
		}
		c.least = min(c.width, minTextWidth) + c.detail
		c.width += c.detail
		for word := range strings.FieldsSeq(heading) {
			c.least = max(c.least, min(ansi.StringWidth(word), minTextWidth)+c.detail)
		}
		c.width = max(c.width, ansi.StringWidth(printable(heading))+c.detail, 1)
		c.least = max(c.least, 1)
		columns[i] = c
	}
	return columns
}

func span(columns []column, width func(column) int) int {
	total := len(gutter) * (len(columns) - 1)
	for _, c := range columns {
		total += width(c)
	}
	return total
}

// shrink narrows columns until they fit: first those of figures, where only the
// heading wraps, then those of words.
func shrink(columns []column, room int) []column {
	excess := span(columns, func(c column) int { return c.width }) - room
	for _, numeric := range []bool{true, false} {
		for excess > 0 {
			var widest *column
			for i := range columns {
				if c := &columns[i]; c.numeric == numeric && c.width > c.least && (widest == nil || c.width > widest.width) {
					widest = c
				}
			}
			if widest == nil {
				break
			}
			step := max(1, min(excess, widest.width-room)) // at once, where it alone is too wide
			widest.width, excess = widest.width-step, excess-step
		}
	}
	return columns
}

func (s *screen) tablePart(t Table, columns []column) {
	if slices.ContainsFunc(t.Columns, func(heading string) bool { return heading != "" }) {
		headings := make([]Cell, len(t.Columns))
		for i, heading := range t.Columns {
			headings[i] = Text(heading)
		}
		s.row(columns, headings, indent, faint)
	}
	s.line(indent + s.styled(strings.Repeat("─", span(columns, func(c column) int { return c.width })), faint))
	for _, row := range t.Rows {
		if row.Highlight {
			s.row(columns, row.Cells, padRight(">", len(indent)), accent)
		} else {
			s.row(columns, row.Cells, indent, nil)
		}
	}
}

func (s *screen) row(columns []column, cells []Cell, lead string, style ansi.Style) {
	wrapped := make([][]string, len(columns))
	height := 0
	for i, c := range columns {
		wrapped[i] = wrap(printable(cells[c.index].Text), max(1, c.width-c.detail))
		height = max(height, len(wrapped[i]))
	}
	for y := range height {
		var line strings.Builder
		line.WriteString(lead)
		for i, c := range columns {
			text, detail := "", ""
			if y < len(wrapped[i]) {
				text = s.styled(wrapped[i][y], style)
			}
			if d := cells[c.index].Detail; d != "" && y == len(wrapped[i])-1 {
				detail = " " + s.styled(printable(d), faint)
			}
			if c.numeric {
				text = padding(text, c.width-c.detail) + text
			}
			line.WriteString(padRight(text+detail, c.width))
			line.WriteString(gutter)
		}
		s.line(line.String())
		lead = indent
	}
}

func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func padRight(text string, width int) string { return text + padding(text, width) }
