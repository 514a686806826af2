package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxMarkdown leaves room for a few words more in a GitHub comment, which
// takes 65,536 characters.
const maxMarkdown = 60_000

// Markdown writes the document in GitHub's dialect, short enough for a comment
// on a pull request. A long table first loses the rows that are not highlighted.
func Markdown(w io.Writer, doc *Document) error {
	text := markdownOf(doc, false)
	if len(text) > maxMarkdown {
		if len(doc.comparisons) > 0 {
			text = markdownOf(doc, true)
		}
		text = text[:strings.LastIndexByte(text[:min(len(text), maxMarkdown)], '\n')+1]
		text += "\nRows are left out to fit a comment. The HTML report and --json have more.\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

type markdown struct{ strings.Builder }

func markdownOf(doc *Document, abridged bool) string {
	var m markdown
	m.block("## ", doc.Title)
	m.block("", doc.Subtitle)
	var facts []string
	for _, f := range doc.Facts {
		facts = append(facts, f.Name+": "+f.Value)
	}
	m.block("", strings.Join(facts, " · "))
	if warnings := doc.warnings(); len(warnings) > 0 {
		m.block("### ", "Warnings")
		m.list(warnings)
	}
	for _, a := range doc.Advice {
		m.block("### ", strings.TrimSuffix(a.Topic+": "+a.Figure, ": "))
		m.block("", a.Text)
		if a.Code != "" { // indented, because code could close a fence
			for line := range strings.Lines(a.Code) {
				m.WriteString("    " + printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")) + "\n")
			}
			m.WriteString("\n")
		}
	}
	if len(doc.comparisons) == 0 {
		for _, group := range doc.claimsBySource() {
			t := Table{Title: cmp.Or(group.Title, "Verdicts"), Columns: []string{"claim", "verdict", "measured here"}}
			for _, c := range group.Claims {
				t.Rows = append(t.Rows, Row{Cells: []Cell{Text(cmp.Or(c.Statement, c.ID)), Text(string(c.Verdict)), Text(c.Reason)}})
			}
			m.table(t)
		}
	}
	if doc.Brief {
		return m.String()
	}
	for i, s := range doc.Sections {
		m.block("### ", cmp.Or(s.Title, s.ID))
		m.block("", s.Question)
		for _, t := range s.Tables {
			if abridged && i > 0 { // the first section is the overview
				t.Rows = slices.DeleteFunc(slices.Clone(t.Rows), func(r Row) bool { return !r.Highlight })
			}
			m.table(t)
		}
		m.list(s.Notes)
	}
	return m.String()
}

func (m *markdown) block(lead, text string) {
	if text != "" {
		m.WriteString(lead + escapeBlock(text) + "\n\n")
	}
}

func (m *markdown) list(items []string) {
	for _, item := range items {
		m.WriteString("- " + escapeBlock(item) + "\n")
	}
	if len(items) > 0 {
		m.WriteString("\n")
	}
}

func (m *markdown) table(t Table) {
	if len(t.Rows) == 0 {
		return
	}
	t = t.squared()
	m.block("#### ", t.Title)
	row := func(cell func(column int) string) {
		for i := range t.Columns {
			fmt.Fprintf(m, "| %s ", cell(i))
		}
		m.WriteString("|\n")
	}
	row(func(i int) string { return escapeInline(t.Columns[i]) })
	row(func(i int) string {
		if t.numeric(i) {
			return "--:"
		}
		return "---"
	})
	for _, r := range t.Rows {
		row(func(i int) string {
			text := escapeInline(r.Cells[i].Text + " " + r.Cells[i].Detail)
			if r.Highlight && text != "" {
				return "**" + text + "**"
			}
			return text
		})
	}
	m.WriteString("\n")
}

var (
	// A backslash does not stop GitHub from notifying @name or linking #1; a
	// space of no width does.
	inlineEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "[", `\[`, "]", `\]`, "|", `\|`, "$", `\$`,
		"<", "&lt;", ">", "&gt;", "&", "&amp;", "@", "@&#8203;", "#", "&#35;&#8203;")
	// An underscore inside a word and a tilde on its own are text as they stand.
	delimiters = regexp.MustCompile(`[\pL\pN]+(?:_+[\pL\pN]+)+|[_~]`)
	blockStart = regexp.MustCompile(`^(\d*)([-+.)](?:[ -]|$))`)
)

func escapeInline(text string) string {
	text = inlineEscapes.Replace(strings.TrimSpace(printable(text)))
	return delimiters.ReplaceAllStringFunc(text, func(found string) string {
		if len(found) > 1 || text == "~" {
			return found
		}
		return `\` + found
	})
}

// escapeBlock also keeps text from starting a list or a rule.
func escapeBlock(text string) string { return blockStart.ReplaceAllString(escapeInline(text), `$1\$2`) }
