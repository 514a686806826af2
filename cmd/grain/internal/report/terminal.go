package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// Lines fit the terminal, within these bounds.
const (
	minWidth = 60
	maxWidth = 100
)

// indent starts every line under a heading.
const indent = "  "

var (
	bold   = ansi.Style{}.Bold()
	faint  = ansi.Style{}.Faint()
	accent = ansi.Style{}.Bold().ForegroundColor(ansi.Cyan)
	alert  = ansi.Style{}.ForegroundColor(ansi.Yellow)

	verdictStyles = map[verdict.Verdict]ansi.Style{
		verdict.Holds:        ansi.Style{}.ForegroundColor(ansi.Green),
		verdict.Differs:      ansi.Style{}.ForegroundColor(ansi.Magenta),
		verdict.Inconclusive: alert,
		verdict.Untested:     faint,
	}
)

// Terminal writes the document's advice and verdicts, then its tables unless
// it is brief. It uses colour only on a terminal, and not under NO_COLOR.
func Terminal(w io.Writer, doc *Document) error {
	s := screen{out: bufio.NewWriter(w), width: maxWidth, brief: doc.Brief}
	s.colour = os.Getenv("NO_COLOR") == "" && colorprofile.Detect(w, os.Environ()) >= colorprofile.ANSI
	if file, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			s.width = min(max(width, minWidth), maxWidth)
		}
	}

	s.paragraph("", doc.Title, bold)
	s.paragraph("", doc.Subtitle, nil)
	s.facts(doc.Facts)
	s.advice(cmp.Or(doc.AdviceTitle, "On this machine"), doc.Advice)
	s.advice("Suspects", doc.Suspects)
	if len(doc.comparisons) == 0 { // a comparison has its own table of verdicts
		s.claims(doc)
	}
	if doc.Brief {
		s.line("")
		s.paragraph("", "The HTML report has the rules, tables and plots. Add --tables to print the rules and tables here.", faint)
	} else {
		for _, section := range doc.Sections {
			if !section.PageOnly {
				s.section(section)
			}
		}
	}
	if warnings := doc.warnings(); len(warnings) > 0 {
		s.heading("Warnings")
		for _, warning := range warnings {
			s.paragraph(indent+"! ", warning, alert)
		}
	}
	return s.out.Flush()
}

// A screen lays out text. Its writer keeps the first error for Flush.
type screen struct {
	out    *bufio.Writer
	width  int
	colour bool
	brief  bool
}

func (s *screen) styled(text string, style ansi.Style) string {
	if !s.colour || style == nil || text == "" {
		return text
	}
	return style.Styled(text)
}

func (s *screen) line(text string) {
	_, _ = s.out.WriteString(strings.TrimRight(text, " ") + "\n") // Flush returns the error
}

// paragraph wraps text after lead, and keeps later lines clear of it.
func (s *screen) paragraph(lead, text string, style ansi.Style) {
	if text == "" {
		return
	}
	margin := ansi.StringWidth(lead)
	for _, line := range wrap(printable(text), s.width-margin) {
		s.line(lead + s.styled(line, style))
		lead = strings.Repeat(" ", margin)
	}
}

func (s *screen) heading(title string) {
	s.line("")
	s.paragraph("", title, accent)
}

func (s *screen) facts(facts []Fact) {
	line := ""
	for _, f := range facts {
		fact := f.Name + ": " + f.Value
		if line != "" && ansi.StringWidth(line+"   "+fact) <= s.width {
			line += "   " + fact
			continue
		}
		s.paragraph("", line, faint)
		line = fact
	}
	s.paragraph("", line, faint)
}

func (s *screen) section(section Section) {
	title := cmp.Or(section.Title, section.ID)
	if section.ID != "" && !strings.Contains(strings.ToLower(title), strings.ToLower(section.ID)) {
		title += " (" + section.ID + ")"
	}
	s.heading(title)
	s.paragraph(indent, section.Question, nil)
	for _, t := range section.Tables {
		s.table(t)
	}
	if len(section.Notes) > 0 {
		s.line("")
	}
	for _, note := range section.Notes {
		s.paragraph(indent+"- ", note, nil)
	}
}

func (s *screen) claims(doc *Document) {
	if len(doc.Claims) == 0 {
		return
	}
	var counts []string
	for _, t := range tally(doc.Claims) {
		counts = append(counts, fmt.Sprintf("%d %s", t.Count, t.Label))
	}
	s.heading("Verdicts on the published claims: " + strings.Join(counts, ", "))
	for _, group := range doc.claimsBySource() {
		s.paragraph("", group.Title, bold)
		for _, c := range group.Claims {
			s.claim(c)
		}
	}
}

func (s *screen) claim(c Claim) {
	lead := indent + s.styled(padRight(string(c.Verdict), len(verdict.Inconclusive)), verdictStyles[c.Verdict]) + gutter
	statement := cmp.Or(c.Statement, c.ID)
	if s.brief {
		s.paragraph(lead, statement+" "+cmp.Or(c.Figure, c.Reason), nil)
		return
	}
	s.paragraph(lead, statement, nil)
	margin := strings.Repeat(" ", ansi.StringWidth(lead))
	s.paragraph(margin, c.Reason, nil)
	s.paragraph(margin, "The claim ("+c.ID+") holds if "+cmp.Or(c.Rule, missing)+".", faint)
}

func (s *screen) advice(title string, advice []Advice) {
	if len(advice) > 0 {
		s.heading(title)
	}
	for _, a := range advice {
		headline, lead := a.Topic, indent+indent
		if !s.brief {
			s.line("")
			lead = indent
		}
		if a.Figure != "" {
			headline += ": " + a.Figure
		}
		s.paragraph(indent, headline, bold)
		s.paragraph(lead, a.Text, nil)
		for _, note := range a.Notes {
			s.paragraph(lead+"- ", note, nil)
		}
		for code := range strings.Lines(a.Code) { // not wrapped, so that it can be pasted
			s.line(indent + indent + s.styled(printable(strings.ReplaceAll(code, "\t", "    ")), accent))
		}
	}
}

// printable keeps text from a file from moving the cursor or setting colours.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func wrap(text string, width int) []string {
	if len(text) <= width {
		return []string{text}
	}
	// Wrap can leave a line too long when a hyphen ends it.
	return strings.Split(ansi.Hardwrap(ansi.Wrap(text, width, ""), width, false), "\n")
}
