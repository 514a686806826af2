package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
)

func TestMarkdownKeepsTextAsText(t *testing.T) {
	for text, want := range map[string]string{
		"json_util/n=1-8": "json_util/n=1-8",
		"a|b\nc":          `a\|b c`,
		"<img src=x>&lt;": "&lt;img src=x&gt;&amp;lt;",
		"![a](b) `c` $d$": "!\\[a\\](b) \\`c\\` \\$d\\$",
		`*a* _b_ ~c~ \`:   `\*a\* \_b\_ \~c\~ \\`,
		"@team #1":        "@&#8203;team &#35;&#8203;1",
		"- item":          `\- item`,
		"12. item":        `12\. item`,
		"---":             `\---`,
		"    code":        "code",
	} {
		if got := render(t, report.Markdown, &report.Document{Subtitle: text}); got != want+"\n\n" {
			t.Errorf("%q is written as %q, want %q", text, got, want)
		}
	}
	for line := range strings.Lines(render(t, report.Markdown, awkwardDocument())) {
		if code := strings.HasPrefix(line, "    "); strings.Contains(line, "<") && !code || strings.Contains(line, "\x1b") {
			t.Errorf("markup in %q", line)
		}
	}
}

func TestMarkdownFitsACommentAndKeepsWhatChanged(t *testing.T) {
	run := func(last int) *report.Document {
		var input strings.Builder
		for i := range 3000 {
			fmt.Fprintf(&input, "BenchmarkN%d 1 100 B\n", i)
		}
		return report.Benchmarks(read(t, fmt.Sprintf("Unit B assume=exact\n%sBenchmarkLast 1 %d B\n", &input, last)))
	}
	long, changed := render(t, report.Markdown, run(1)), render(t, report.Markdown, compare(t, run(1), run(2)))
	mustContain(t, changed, "| **Last** | **1 B** | **2 B** | **+100% worse** |", "geomean")
	for _, text := range []string{long, changed} {
		mustContain(t, text, "\n\nRows are left out")
		if len(text) > 65536 {
			t.Errorf("%d bytes do not fit a comment", len(text))
		}
	}
}
