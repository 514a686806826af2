package capture

import (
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

// A goEnv is the settings of the go command that bear on a build. A flag on the
// command line replaces the same one in GOFLAGS, so grain repeats the user's.
type goEnv struct{ GOVERSION, GOMODCACHE, GOFLAGS string }

func readGoEnv(ctx context.Context, dir string) (env goEnv, err error) {
	out, err := gotool.Run(ctx, dir, "env", "-json", "GOVERSION", "GOMODCACHE", "GOFLAGS")
	if err == nil {
		err = json.Unmarshal(out, &env)
	}
	if err != nil {
		return env, fmt.Errorf("go env: %w", err)
	}
	env.GOVERSION = release.FindString(env.GOVERSION)
	return env, nil
}

var (
	// release finds the version in such as "go1.26.1 X:jsonv2" and "devel go1.27-abcdef".
	release = regexp.MustCompile(`go1(\.\d+)+`)
	// goFlag matches an entry of GOFLAGS, which may be quoted as a whole.
	goFlag = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(\S+)`)
)

// flags returns the entries of GOFLAGS with one of some names, without their dashes.
func (e goEnv) flags(names ...string) (found []string) {
	for _, match := range goFlag.FindAllStringSubmatch(e.GOFLAGS, -1) {
		entry := strings.TrimLeft(strings.Join(match[1:], ""), "-")
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(names, name) {
			found = append(found, entry)
		}
	}
	return found
}

// linkerFlags adds a flag of the linker's to whichever -ldflags go picks: the
// last one whose pattern matches the package.
func (e goEnv) linkerFlags(flag string) []string {
	all := []string{"-ldflags=" + flag}
	for _, entry := range e.flags("ldflags") {
		all = append(all, "-"+entry+" "+flag)
	}
	return all
}

// testFlags returns what "go test" would pass on to the test binary.
func (e goEnv) testFlags() (flags []string) {
	for _, entry := range e.flags("benchmem", "benchtime", "count", "cpu", "failfast", "fullpath", "parallel", "short", "shuffle", "skip", "timeout", "v") {
		flags = append(flags, "-test."+entry)
	}
	return flags
}

// An overlay is the file behind go's -overlay flag.
type overlay struct{ Replace map[string]string }

// overlay returns the user's own, with absolute paths. Go runs in dir.
func (e goEnv) overlay(dir string) (overlay, error) {
	merged := overlay{Replace: map[string]string{}}
	entries := e.flags("overlay")
	if len(entries) == 0 || entries[len(entries)-1] == "overlay=" {
		return merged, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return merged, err
	}
	abs := func(path string) string {
		if path == "" || filepath.IsAbs(path) { // an empty replacement deletes a file
			return path
		}
		return filepath.Join(dir, path)
	}
	var users overlay
	text, err := os.ReadFile(abs(strings.TrimPrefix(entries[len(entries)-1], "overlay=")))
	if err == nil {
		err = json.Unmarshal(text, &users)
	}
	if err != nil {
		return merged, fmt.Errorf("the -overlay in GOFLAGS: %w", err)
	}
	for path, replacement := range users.Replace {
		merged.Replace[filepath.Clean(abs(path))] = abs(replacement)
	}
	return merged, nil
}
