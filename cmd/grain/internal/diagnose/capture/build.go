// Package capture gets an execution trace from a program, its tests or a live
// server, without a change to any file of the user's.
package capture

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/gotool"
)

// oldestToolchain is the first whose runtime has the exit hooks that hook uses.
const oldestToolchain = "go1.23"

//go:embed hook.go.txt
var hook string

// A Program is a main package or the tests of a package, built to trace itself.
type Program struct {
	Name string // for people

	scratch string // holds the binary
	binary  string
	dir     string // where it runs; empty for the current folder
	tests   Tests
}

// A goPackage is an entry of "go list".
type goPackage struct {
	ImportPath, Name, Dir     string
	TestGoFiles, XTestGoFiles []string
}

// Build compiles the package that pattern names, or a single Go file. If tests
// selects any, it compiles the package's tests. Close removes the result.
func Build(ctx context.Context, pattern string, tests Tests, log io.Writer) (_ *Program, err error) {
	dir, arg, err := locate(pattern)
	if err != nil {
		return nil, err
	}
	pkg, err := list(ctx, dir, arg)
	if err != nil {
		return nil, fmt.Errorf("%s is not a trace file, nor a package that go can find:\n%w", pattern, err)
	}
	p, command := &Program{Name: pkg.ImportPath}, []string{"build"}
	hookFile, hookPackage := stack.TracerFile+".go", pkg.Name
	switch {
	case tests != (Tests{}):
		if err := tests.check(pkg); err != nil {
			return nil, err
		}
		p.dir, p.tests, command = pkg.Dir, tests, []string{"test", "-c", "-vet=off"}
		// As an external test it cannot make an import cycle.
		hookFile, hookPackage = stack.TracerFile+"_test.go", pkg.Name+"_test"
	case pkg.Name != "main":
		return nil, fmt.Errorf("%s is not a main package: choose its tests with --run REGEXP, or its benchmarks with --bench REGEXP", pkg.ImportPath)
	}
	linkerFlags, err := checkToolchain(ctx, dir, pkg)
	if err != nil {
		return nil, err
	}

	if p.scratch, err = os.MkdirTemp("", "grain-diagnose-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	p.binary = filepath.Join(p.scratch, "bin", binaryName(pkg, tests))
	overlay, err := writeOverlay(p.scratch, filepath.Join(pkg.Dir, hookFile), hookPackage)
	if err != nil {
		return nil, err
	}
	// Under -trimpath the trace would not say where the source is.
	command = append(command, "-overlay="+overlay, "-trimpath=false", "-ldflags="+linkerFlags+" -checklinkname=0", "-o", p.binary)
	if pkg.ImportPath == "command-line-arguments" { // a single file
		p.Name, command = pattern, append(command, "./"+hookFile)
	}
	fmt.Fprintf(log, "Building %s\n", p.Name)
	if _, err := gotool.Run(ctx, dir, append(command, arg)...); err != nil {
		return nil, fmt.Errorf("cannot build %s:\n%w", pattern, err)
	}
	return p, nil
}

// Close removes the binary.
func (p *Program) Close() error { return os.RemoveAll(p.scratch) }

func locate(pattern string) (dir, arg string, err error) {
	if info, statErr := os.Stat(pattern); statErr == nil && !info.IsDir() {
		dir, _, err = gotool.Locate(filepath.Dir(pattern))
		return dir, "./" + filepath.Base(pattern), err
	}
	return gotool.Locate(pattern)
}

func list(ctx context.Context, dir, arg string) (pkg goPackage, err error) {
	out, err := gotool.Run(ctx, dir, "list", "-find", "-json=ImportPath,Name,Dir,TestGoFiles,XTestGoFiles", arg)
	if err != nil {
		return pkg, err
	}
	entries := json.NewDecoder(bytes.NewReader(out))
	if !entries.More() {
		return pkg, errors.New("it matches no package")
	}
	if err = entries.Decode(&pkg); err == nil && entries.More() {
		err = fmt.Errorf("it matches several packages: name one, such as %s", pkg.ImportPath)
	}
	return pkg, err
}

// checkToolchain says why go cannot add the hook to pkg, if so. It returns the
// user's own linker flags, which those on the command line would replace.
func checkToolchain(ctx context.Context, dir string, pkg goPackage) (linkerFlags string, err error) {
	var env struct{ GOVERSION, GOMODCACHE, GOFLAGS string }
	out, err := gotool.Run(ctx, dir, "env", "-json", "GOVERSION", "GOMODCACHE", "GOFLAGS")
	if err == nil {
		err = json.Unmarshal(out, &env)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("go env: %w", err)
	case version.IsValid(env.GOVERSION) && version.Compare(env.GOVERSION, oldestToolchain) < 0:
		return "", fmt.Errorf("running a package needs the toolchain %s or later, and this is %s", oldestToolchain, env.GOVERSION)
	case strings.HasPrefix(pkg.Dir, env.GOMODCACHE+string(filepath.Separator)):
		return "", fmt.Errorf("%s is in the module cache, where go allows no overlay: copy its module to another folder, and name the package there", pkg.ImportPath)
	}
	for _, match := range linkerFlag.FindAllStringSubmatch(env.GOFLAGS, -1) {
		linkerFlags = strings.Join(match[1:], "")
	}
	return linkerFlags, nil
}

// linkerFlag matches an entry of GOFLAGS, which may be quoted as a whole.
var linkerFlag = regexp.MustCompile(`'--?ldflags=([^']*)'|"--?ldflags=([^"]*)"|--?ldflags=(\S*)`)

// binaryName is what go would call it, since programs look at os.Args[0].
func binaryName(pkg goPackage, tests Tests) string {
	name := filepath.Base(pkg.Dir)
	if tests != (Tests{}) {
		name += ".test"
	}
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return name
}

// writeOverlay has go see the hook at path, and returns the overlay's file.
func writeOverlay(scratch, path, packageName string) (string, error) {
	source, overlay := filepath.Join(scratch, "hook.go"), filepath.Join(scratch, "overlay.json")
	table, err := json.Marshal(map[string]map[string]string{"Replace": {path: source}})
	return overlay, errors.Join(err,
		os.WriteFile(source, []byte(strings.Replace(hook, "PACKAGE", packageName, 1)), 0o666),
		os.WriteFile(overlay, table, 0o666))
}
