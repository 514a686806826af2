package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A table is a heading line and then its lines. A cell may hold several lines of text.
type table [][]string

// table lists grain's contenders, or with all every one. Verdicts are left out unless judged.
func (s *section) table(all, judged bool) table {
	main := s.metrics[0]
	heading := []string{"row", "contender"}
	for _, m := range s.metrics {
		heading = append(heading, string(m))
	}
	against := "hand split"
	if main == successRate {
		against = "best size"
	}
	t := table{append(heading, against, "÷ "+against, "best peer", "÷ best peer", "targets")}
	for _, r := range s.rows {
		for _, c := range r.contenders {
			if c.role != subject && !all && !s.listAll {
				continue
			}
			line := []string{r.name, c.name}
			for _, m := range s.metrics {
				line = append(line, number(c.median(m)))
			}
			if len(c.samples) > 1 {
				line[2] += fmt.Sprintf(" ±%.0f%%", 100*c.spread(main))
			}
			for _, other := range []*contender{r.best(baseline, main), r.best(peer, main)} {
				line = append(line, figureOf(other, main), ratio(c.median(main)/other.median(main)))
			}
			var verdicts []string
			if judged {
				for _, want := range c.targets {
					verdicts = append(verdicts, want.describe(c, r))
				}
			}
			t = append(t, append(line, strings.Join(verdicts, "\n")))
		}
	}
	return t.withoutEmptyColumns()
}

func (t target) describe(c *contender, r *row) string {
	figure, v := t.judge(c, r)
	if v == unjudged {
		return fmt.Sprintf("%s: %s", v, t.text)
	}
	return fmt.Sprintf("%s: %s (%s)", v, t.text, number(figure))
}

func figureOf(c *contender, m metric) string {
	switch {
	case c == nil:
		return ""
	case c.name == handSplitName: // The heading names it.
		return number(c.median(m))
	default:
		return number(c.median(m)) + " " + c.name
	}
}

// number gives three significant digits, and no fewer than the whole part.
func number(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return ""
	case size < 0.0005:
		return "0"
	case size < 1:
		return strconv.FormatFloat(x, 'f', 3, 64)
	default:
		return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Log10(size))), 64)
	}
}

func ratio(x float64) string {
	if math.IsNaN(x) {
		return ""
	}
	return number(x) + "×"
}

func (t table) withoutEmptyColumns() table {
	for column := len(t[0]) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(t[1:], func(line []string) bool { return line[column] != "" }) {
			for i := range t {
				t[i] = slices.Delete(t[i], column, column+1)
			}
		}
	}
	return t
}

func (t table) text() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, line := range t {
		// Only the last column has cells of several lines.
		fmt.Fprintln(w, strings.ReplaceAll(strings.Join(line, "\t"), "\n", "\n"+strings.Repeat("\t", len(line)-1)))
	}
	w.Flush()
	return b.String()
}

func (t table) markdown() string {
	var b strings.Builder
	cells := strings.NewReplacer("\n", "<br>", "<", "&lt;", string(missed), "**missed**")
	for i, line := range t {
		fmt.Fprintf(&b, "| %s |\n", cells.Replace(strings.Join(line, " | ")))
		if i == 0 {
			fmt.Fprintf(&b, "|%s\n", strings.Repeat("---|", len(line)))
		}
	}
	return b.String()
}

// summary counts the verdicts and lists the misses.
func summary(sections []*section) string {
	count := map[verdict]int{}
	var misses strings.Builder
	for _, s := range sections {
		for _, r := range s.rows {
			for _, c := range r.contenders {
				for _, want := range c.targets {
					_, v := want.judge(c, r)
					count[v]++
					if v == missed {
						fmt.Fprintf(&misses, "  %s, %s: %s\n", s.path(r), c.name, want.describe(c, r))
					}
				}
			}
		}
	}
	return fmt.Sprintf("Targets: %d met, %d missed, %d not judged. Level means at most %g%% behind.\n%s",
		count[met], count[missed], count[unjudged], 100*tolerance, &misses)
}
