package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/gotool"
)

// A Program is a main package or the tests of a package, built to collect its own evidence.
type Program struct {
	pkg       Package
	tests     Tests
	testFlags []string // from GOFLAGS
	hook      hook
	foreign   foreign

	scratch string // holds the binary
	binary  string
}

// Build compiles the package, or its tests if tests selects any. Patched has the
// contents of files, by their paths, to use instead of those on disk. Close
// removes the result.
func (p Package) Build(ctx context.Context, tests Tests, patched map[string][]byte) (_ *Program, err error) {
	program, isTest := &Program{pkg: p, tests: tests}, tests != Tests{}
	command, hookFile, hookPackage := []string{"build"}, stack.TracerFile+".go", p.Name
	switch {
	case isTest:
		if err := tests.Check(p); err != nil {
			return nil, err
		}
		// As an external test the hook cannot make an import cycle.
		command, hookFile, hookPackage = []string{"test", "-c", "-vet=off"}, stack.TracerFile+"_test.go", p.Name+"_test"
	case p.Name != "main":
		return nil, fmt.Errorf("%s is not a main package: choose its tests with --run REGEXP, or its benchmarks with --bench REGEXP", p)
	}
	env, err := readGoEnv(ctx, p.workDir)
	switch {
	case err != nil:
		return nil, err
	case version.IsValid(env.GOVERSION) && version.Compare(env.GOVERSION, oldestToolchain) < 0:
		return nil, fmt.Errorf("running a package needs the toolchain %s or later, and this is %s", oldestToolchain, env.GOVERSION)
	case strings.HasPrefix(p.Dir, env.GOMODCACHE+string(filepath.Separator)):
		return nil, fmt.Errorf("%s is in the module cache, where go allows no overlay: copy its module to another folder, and name the package there", p)
	}
	program.foreign = p.foreign(ctx, isTest)
	program.hook, program.testFlags = newHook(env.GOVERSION, isTest, program.foreign.c), env.testFlags()
	added, err := program.hook.source(hookPackage)
	if err != nil {
		return nil, err
	}

	if program.scratch, err = os.MkdirTemp("", "grain-diagnose-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, program.Close())
		}
	}()
	program.binary = filepath.Join(program.scratch, "bin", p.binaryName(isTest))
	files := map[string][]byte{filepath.Join(p.Dir, hookFile): added}
	maps.Copy(files, patched)
	overlay, err := program.writeOverlay(env, files)
	if err != nil {
		return nil, err
	}
	// Under -trimpath the evidence would not say where the source is, and the
	// tool behind -cover cannot read a file that only the overlay has.
	command = slices.Concat(command, env.linkerFlags("-checklinkname=0"), []string{"-overlay=" + overlay, "-trimpath=false", "-cover=false", "-o", program.binary})
	if p.ImportPath == singleFile {
		command = append(command, strings.TrimSuffix(p.arg, filepath.Base(p.arg))+hookFile)
	}
	if _, err := gotool.Run(ctx, p.workDir, append(command, p.arg)...); err != nil {
		return nil, fmt.Errorf("cannot build %s:\n%w", p, err)
	}
	return program, nil
}

// Close removes the binary.
func (p *Program) Close() error { return os.RemoveAll(p.scratch) }

// Uses reports whether the package or its tests are built from one of some files.
func (p Package) Uses(ctx context.Context, files []string) bool {
	out, err := gotool.Run(ctx, p.workDir, "list", "-deps", "-test", "-f", "{{.Dir}}", p.arg)
	dirs := strings.Split(string(out), "\n")
	return err != nil || slices.ContainsFunc(files, func(file string) bool { return slices.Contains(dirs, filepath.Dir(file)) })
}

var majorVersion = regexp.MustCompile(`/v([2-9]|[1-9]\d+)$`)

// binaryName is what go would call it, since programs look at os.Args[0].
func (p Package) binaryName(isTest bool) string {
	name := path.Base(majorVersion.ReplaceAllString(p.ImportPath, ""))
	switch {
	case p.ImportPath == singleFile && isTest:
		name = p.Name
	case p.ImportPath == singleFile:
		name = strings.TrimSuffix(filepath.Base(p.arg), ".go")
	}
	if isTest {
		name += ".test"
	}
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return name
}

// writeOverlay has go see files at their paths, and returns the overlay's file.
func (p *Program) writeOverlay(env goEnv, files map[string][]byte) (string, error) {
	all, err := env.overlay(p.pkg.workDir)
	if err != nil {
		return "", err
	}
	for i, path := range slices.Sorted(maps.Keys(files)) {
		all.Replace[path] = filepath.Join(p.scratch, fmt.Sprint(i, ".go"))
		if err := os.WriteFile(all.Replace[path], files[path], 0o666); err != nil {
			return "", err
		}
	}
	table, err := json.Marshal(all)
	path := filepath.Join(p.scratch, "overlay.json")
	return path, errors.Join(err, os.WriteFile(path, table, 0o666))
}
