// Package source answers questions about the code that stacks name, from its
// types and its flow of values. It uses only source that fits the stacks.
package source

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Program is the source of what was diagnosed, as far as it is at hand. Its
// types are loaded when they are first needed. A nil Program knows no source.
type Program struct {
	module  module // of the folder that it was opened in
	dir     string
	ran     bool // the package in dir is what ran
	overlay map[string][]byte

	files   map[string]*file // by the path in the stacks
	local   map[string]*file // by the path on this machine
	world   *world
	stale   bool // a file has been named that world may lack
	loadErr error
}

// A module is a folder with a go.mod, or else a lone folder with no path.
type module struct{ dir, path string }

// Open returns the source of the module that has the folder dir in it. The
// overlay, which may be nil, has texts that stand in for files, by absolute path.
func Open(dir string, overlay map[string][]byte) *Program {
	dir, _ = filepath.Abs(dir) // without it, only absolute paths are found
	return &Program{module: moduleOf(dir), dir: dir, overlay: overlay, files: map[string]*file{}, local: map[string]*file{}}
}

func moduleOf(dir string) module {
	for at := dir; ; at = filepath.Dir(at) {
		if text, err := os.ReadFile(filepath.Join(at, "go.mod")); err == nil {
			return module{at, modfile.ModulePath(text)}
		}
		if at == filepath.Dir(at) {
			return module{dir: dir}
		}
	}
}

// Ran says that the program is the package in the folder that it was opened in.
// Once main has returned, no stack shows that.
func (p *Program) Ran() {
	if p != nil {
		p.ran = true
	}
}

// Expect names a stack that questions will be about. Source that does not fit it
// is not used. If exact is set, the stack's goroutine is blocked or in a go
// statement, so that even its innermost frame is at a known kind of line.
func (p *Program) Expect(s *stack.Summary, exact bool) {
	if p == nil {
		return
	}
	for i, frame := range s.Frames {
		if s.Owners[i] == stack.Std || s.Owners[i] == stack.Tracer {
			continue
		}
		f, callee := p.file(frame, s.Owners[i]), ""
		if i > 0 {
			callee = s.Frames[i-1].Function
		}
		f.expect(sighting{frame, callee, exact || i > 0 && stack.PackageOf(callee) != "runtime"})
	}
}

// Local returns the place with the path that its file has on this machine. It is
// not ok, and returns the place as it is, if no source fits it.
func (p *Program) Local(at stack.Place) (_ stack.Place, ok bool) {
	f := p.fitting(at)
	if f != nil {
		at.File = f.path
	}
	return at, f != nil
}

// Users reports whether a line is in the user's own code: in the open module,
// or else neither in the standard library nor in a dependency.
func (p *Program) Users(at stack.Place) bool {
	if f := p.fitting(at); f != nil {
		return p.ours(f)
	}
	return ownerOf(at) == stack.User
}

func ownerOf(at stack.Place) stack.Owner {
	owners := stack.NewOwners()
	owners.Learn(at)
	return owners.Of(at)
}

// Line returns the text of a line without its indentation, or "".
func (p *Program) Line(at stack.Place) string {
	const most = 160 // characters
	f := p.fitting(at)
	if f == nil {
		return ""
	}
	text := []rune(strings.TrimSpace(f.line(at.Line)))
	if len(text) > most {
		return string(text[:most]) + "…"
	}
	return string(text)
}

// Lacks says what of the user's source is not at hand, or returns "".
func (p *Program) Lacks() string {
	if p == nil {
		return "no source is at hand"
	}
	var missing, misfits []string
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		switch f := p.files[name]; {
		case !f.users:
		case f.syntax == nil:
			missing = append(missing, name)
		case f.misfit:
			misfits = append(misfits, f.path)
		}
	}
	switch {
	case len(misfits) > 0:
		return some(misfits) + " does not fit the stacks, so it is not used: check out the version that ran"
	case len(missing) > 0:
		return some(missing) + " is not at hand: run grain in the program's module"
	case p.loadErr != nil:
		return "the source could not be loaded: " + p.loadErr.Error()
	}
	return ""
}

func some(files []string) string {
	if len(files) > 1 {
		return "the source of " + files[0] + " and other files"
	}
	return "the source of " + files[0]
}

// fitting returns the file of a place, if it is at hand and fits.
func (p *Program) fitting(at stack.Place) *file {
	if p == nil || at.Line < 1 {
		return nil
	}
	f := p.local[at.File]
	if f == nil {
		f = p.file(at, ownerOf(at))
	}
	if f.syntax == nil || f.misfit || at.Line > f.lines.LineCount() {
		return nil
	}
	return f
}

// typed returns the types and flow of the files that have been named, or nil.
func (p *Program) typed() *world {
	if p != nil && p.stale {
		p.stale = false
		p.world, p.loadErr = p.load()
	}
	if p == nil {
		return nil
	}
	return p.world
}
