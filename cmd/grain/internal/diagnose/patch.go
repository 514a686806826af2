package diagnose

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

// A patch is some fixes, applied to copies of their files.
type patch struct {
	before map[string][]byte       // by path
	edits  map[string][]check.Edit // in the order of their places
}

// newPatch fails if a fix does not fit its file, or if two would change the same text.
func newPatch(findings ...check.Finding) (*patch, error) {
	p := &patch{map[string][]byte{}, map[string][]check.Edit{}}
	for _, f := range findings {
		for _, e := range f.Fix.Edits {
			if !slices.Contains(p.edits[e.File], e) { // two findings may have one remedy
				p.edits[e.File] = append(p.edits[e.File], e)
			}
		}
	}
	for file, edits := range p.edits {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		p.before[file] = text
		slices.SortStableFunc(edits, func(a, b check.Edit) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End)) })
		end := 0
		for _, e := range edits {
			if e.Start < end || e.End < e.Start || e.End > len(text) {
				return nil, fmt.Errorf("the edits to %s do not fit it, or each other", filepath.Base(file))
			}
			end = e.End
		}
	}
	return p, nil
}

func (p *patch) files() []string { return slices.Sorted(maps.Keys(p.edits)) }

// after returns the patched files, by path.
func (p *patch) after() map[string][]byte {
	files := map[string][]byte{}
	for file, before := range p.before {
		var text []byte
		end, crlf := 0, bytes.Contains(before, []byte("\r\n"))
		for _, e := range p.edits[file] {
			start, added := e.Start, bytes.ReplaceAll([]byte(e.Text), []byte("\r\n"), []byte("\n"))
			if crlf {
				added = bytes.ReplaceAll(added, []byte("\n"), []byte("\r\n"))
			}
			if start == e.End && start > end && before[start-1] == '\r' { // not between the two bytes of a line's end
				start, e.End = start-1, start-1
			}
			text, end = slices.Concat(text, before[end:start], added), e.End
		}
		files[file] = append(text, before[end:]...)
	}
	return files
}

// moved returns the number that a line of a file has after the patch.
func (p *patch) moved(file string, line int) int {
	before, newline, after := p.before[file], []byte("\n"), line
	lineAt := func(offset int) int { return 1 + bytes.Count(before[:offset], newline) }
	for _, e := range p.edits[file] {
		head := before[bytes.LastIndex(before[:e.End], newline)+1 : e.End]
		if last := lineAt(e.End); last < line || last == line && len(bytes.TrimSpace(head)) == 0 {
			after += bytes.Count([]byte(e.Text), newline) - (last - lineAt(e.Start))
		}
	}
	return after
}

// unified returns the patch for "git apply", and the folder in which to apply it:
// the current one, or the nearest above it that has all the files.
func (p *patch) unified() (text []byte, root string, err error) {
	if root, err = os.Getwd(); err != nil {
		return nil, "", err
	}
	outside := func(file string) bool {
		name, err := filepath.Rel(root, file)
		return err != nil || !filepath.IsLocal(name)
	}
	for slices.ContainsFunc(p.files(), outside) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	after := p.after()
	for _, file := range p.files() {
		name, err := filepath.Rel(root, file)
		if err != nil {
			return nil, "", err
		}
		name = filepath.ToSlash(name)
		text = append(text, diff.Diff("a/"+name, p.before[file], "b/"+name, after[file])...)
	}
	return text, root, nil
}
