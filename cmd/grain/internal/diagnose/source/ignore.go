package source

import (
	"go/scanner"
	"go/token"
	"regexp"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// An Ignore is a comment of the form "//grain:ignore KIND reason".
type Ignore struct{ Kind, Reason string }

var ignoreDirective = regexp.MustCompile(`// ?grain:ignore(?:\s+(\S+)(.*)|\s*$)`)

// Ignores returns the directives on a line and on the line above it.
func (p *Program) Ignores(place stack.Place) []Ignore {
	text, patched := p.overlay[place.File]
	if !patched {
		text = read(place.File)
	}
	file := token.NewFileSet().AddFile("", -1, len(text))
	var tokens scanner.Scanner
	tokens.Init(file, text, nil, scanner.ScanComments)

	var found []Ignore
	for {
		pos, kind, literal := tokens.Scan()
		line := file.PositionFor(pos, false).Line
		if kind == token.EOF || line > place.Line {
			return found
		}
		if kind != token.COMMENT || line < place.Line-1 {
			continue
		}
		if m := ignoreDirective.FindStringSubmatch(literal); m != nil {
			found = append(found, Ignore{m[1], strings.TrimSpace(m[2])})
		}
	}
}
