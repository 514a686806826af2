// Package docs_test keeps the manual in step with the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	project = os.DirFS("..")

	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^a-z0-9 -]`)
)

// filesEndingIn returns the text of the project's files, by path.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			data, err := fs.ReadFile(project, name)
			files[name] = strings.ReplaceAll(string(data), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files, error %v", len(files), suffix, err)
	}
	return files
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestEveryGoSnippetIsQuotedFromTestedCode(t *testing.T) {
	var code strings.Builder
	for _, text := range filesEndingIn(t, ".go") {
		code.WriteString(words(text))
	}
	for page, text := range filesEndingIn(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(code.String(), words(block[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", page, block[1])
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(project, target); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			}
			if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s links to %s, which is no heading", page, match[1])
			}
		}
	}
}
