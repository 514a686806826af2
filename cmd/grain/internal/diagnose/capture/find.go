package capture

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/gotool"
)

// singleFile is the import path that go gives to files on its command line.
const singleFile = "command-line-arguments"

// A Package is an entry of "go list".
type Package struct {
	ImportPath, Name, Dir     string
	TestGoFiles, XTestGoFiles []string
	Module                    struct{ Main bool }

	workDir string // where go runs; empty for the current folder
	arg     string // what go calls the package there
}

// String names the package for people.
func (p Package) String() string {
	if p.ImportPath == singleFile {
		return filepath.Join(p.workDir, p.arg)
	}
	return p.ImportPath
}

// IsPattern reports whether a name can stand for several packages.
func IsPattern(name string) bool { return strings.Contains(name, "...") }

// Find returns the packages that a pattern matches, or the one of a Go file.
func Find(ctx context.Context, pattern string) ([]Package, error) {
	dir, arg, err := locate(pattern)
	if err != nil {
		return nil, err
	}
	// Paths and patterns in GOFLAGS are relative to the current folder, so go runs
	// there unless the package belongs to another module.
	if here := relative(dir, arg); dir != "" {
		found, err := list(ctx, "", here)
		if err == nil && (found[0].Module.Main || found[0].ImportPath == singleFile && inCurrentModule(ctx, dir)) {
			return found, nil
		}
	}
	found, err := list(ctx, dir, arg)
	if err != nil {
		return nil, fmt.Errorf("%s is not a file, nor a package that go can find:\n%w", pattern, err)
	}
	return found, nil
}

func inCurrentModule(ctx context.Context, dir string) bool {
	here, _ := gotool.Run(ctx, "", "env", "GOMOD") // the build reports a go that fails
	there, _ := gotool.Run(ctx, dir, "env", "GOMOD")
	return bytes.Equal(here, there)
}

// locate splits a pattern into the folder that it names, if any, and the rest.
func locate(pattern string) (dir, arg string, err error) {
	folder, last := filepath.Split(pattern)
	folder = filepath.Clean(folder)
	if info, statErr := os.Stat(pattern); statErr == nil && !info.IsDir() || last == "..." && isDir(folder) {
		dir, _, err = gotool.Locate(folder)
		return dir, "./" + last, err
	}
	return gotool.Locate(pattern)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// relative returns what go calls, in the current folder, the package that is arg in dir.
func relative(dir, arg string) string {
	path := filepath.Join(dir, arg)
	if filepath.IsAbs(path) {
		return path
	}
	return "./" + filepath.ToSlash(path)
}

func list(ctx context.Context, dir, arg string) (found []Package, err error) {
	out, err := gotool.Run(ctx, dir, "list", "-find", "-json=ImportPath,Name,Dir,TestGoFiles,XTestGoFiles,Module", arg)
	if err != nil {
		return nil, err
	}
	for entries := json.NewDecoder(bytes.NewReader(out)); entries.More(); {
		p := Package{workDir: dir, arg: arg}
		if err := entries.Decode(&p); err != nil {
			return nil, err
		}
		if p.ImportPath != singleFile {
			p.arg = p.ImportPath
		}
		found = append(found, p)
	}
	if len(found) == 0 {
		return nil, errors.New("it matches no package")
	}
	return found, nil
}
