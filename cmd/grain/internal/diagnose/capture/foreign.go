package capture

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/gotool"
)

// foreign says what a program has besides Go, outside the standard library.
type foreign struct {
	c bool
	// losesFrame says that some assembly overwrites the frame pointer. The tracer
	// follows that pointer, and would crash the program.
	losesFrame bool
}

func (p Package) foreign(ctx context.Context, isTest bool) (f foreign) {
	out, _ := gotool.Run(ctx, p.workDir, "list", "-deps", fmt.Sprint("-test=", isTest), "-json=Standard,Imports,Dir,SFiles", p.arg) // the build says what is wrong
	for entries := json.NewDecoder(bytes.NewReader(out)); ; {
		var pkg struct {
			Standard        bool
			Dir             string
			Imports, SFiles []string
		}
		if entries.Decode(&pkg) != nil {
			return f
		}
		if pkg.Standard {
			continue
		}
		f.c = f.c || slices.Contains(pkg.Imports, "C") || slices.Contains(pkg.Imports, "runtime/cgo")
		for _, name := range pkg.SFiles {
			text, _ := os.ReadFile(filepath.Join(pkg.Dir, name)) // as above
			f.losesFrame = f.losesFrame || losesFrame(string(text))
		}
	}
}

var (
	noFrame       = regexp.MustCompile(`^[^\n]*(\$0\b|NOFRAME)`)
	writesPointer = regexp.MustCompile(`(?m), *(BP|R29)\s*($|//|;|\\)`)
)

// losesFrame reports whether a function in some assembly writes to the frame pointer
// and has no frame. The assembler saves that register only in a frame.
func losesFrame(assembly string) bool {
	return slices.ContainsFunc(strings.Split(assembly, "\nTEXT")[1:], func(function string) bool {
		return noFrame.MatchString(function) && writesPointer.MatchString(function)
	})
}
