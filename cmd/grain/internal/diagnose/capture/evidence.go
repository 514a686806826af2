// Package capture fills a folder with evidence from a program, its tests or a
// live server, without a change to any file of the user's.
package capture

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/outdir"
)

// The files in a folder of evidence. Any of them may be absent.
const (
	TraceFile       = "trace.out"
	DumpFile        = "goroutines.txt"        // taken after the trace
	EarlierDumpFile = "goroutines-before.txt" // a server's, taken before it
	MutexFile       = "mutex.pprof"           // of a server that gave no trace
	RunFile         = "run.json"              // the Evidence
)

// Files lists them all.
var Files = []string{TraceFile, DumpFile, EarlierDumpFile, MutexFile, RunFile}

// Evidence is what is known of the files in a folder, beyond their contents.
type Evidence struct {
	Dir     string `json:"-"`
	Subject string `json:"subject"`

	// If grain built the program:
	Package      string `json:"package,omitempty"`
	PackageDir   string `json:"package_dir,omitempty"`
	Tests        bool   `json:"tests,omitempty"`
	Benchmarks   bool   `json:"benchmarks,omitempty"`
	OneOfSeveral bool   `json:"one_of_several,omitempty"` // packages, which a pattern matched
	Exit         *Exit  `json:"exit,omitempty"`

	LeakCheck bool     `json:"leak_check"` // Go has marked the leaked goroutines in DumpFile
	Warnings  []string `json:"warnings,omitempty"`

	// Parts are the folders inside Dir, one for each package, of a run of several.
	Parts []string `json:"parts,omitempty"`
}

// An Exit is how a program ended.
type Exit struct {
	Status  string `json:"status"`  // for people
	Code    int    `json:"code"`    // -1 after a signal
	Stopped bool   `json:"stopped"` // by grain

	Deadlocked bool `json:"deadlocked,omitempty"`  // it was ended once it was proven that it could not end
	Unfinished bool `json:"unfinished,omitempty"`  // tests were stopped before their end
	RanNothing bool `json:"ran_nothing,omitempty"` // no test or benchmark ran

	FailedTests []string `json:"failed_tests,omitempty"`
}

// Failed reports whether the program ended by itself, and not well.
func (e Exit) Failed() bool { return !e.Stopped && e.Code != 0 }

// Problem says why a run with no findings is still not a good one, or is empty.
func (e Exit) Problem() string {
	switch {
	case e.Deadlocked:
		return "the program deadlocked"
	case e.Status == notBuilt:
		return "the tests do not compile"
	case e.Failed():
		return "the program failed (" + e.Status + ")"
	case e.Unfinished:
		return "the tests did not finish"
	case e.RanNothing:
		return "no test or benchmark ran"
	}
	return ""
}

const notBuilt = "build failed"

// NotBuilt returns the evidence of one of several packages, whose tests do not compile.
func NotBuilt(p Package, dir string) *Evidence {
	return &Evidence{Dir: dir, Subject: p.String(), Package: p.ImportPath, PackageDir: p.Dir, Tests: true, OneOfSeveral: true, Exit: &Exit{Status: notBuilt, Code: 1}}
}

// Holds reports whether dir is a folder of evidence.
func Holds(dir string) bool {
	e := Evidence{Dir: dir}
	return slices.ContainsFunc(Files, func(name string) bool { return e.File(name) != "" })
}

// Open returns the evidence in a folder, which need not have a RunFile.
func Open(dir string) (*Evidence, error) {
	e, path := &Evidence{Dir: dir, Subject: dir}, filepath.Join(dir, RunFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, e)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	if slices.ContainsFunc(e.Parts, func(part string) bool { return !filepath.IsLocal(part) || filepath.Clean(part) == "." }) {
		return nil, fmt.Errorf("%s names a part that is not a folder inside %s", path, dir)
	}
	return e, nil
}

// File returns the path of one of Files, or "" if the folder does not have it.
func (e *Evidence) File(name string) string {
	path := filepath.Join(e.Dir, name)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// Save writes the RunFile, and removes the files that have stayed empty.
func (e *Evidence) Save() error {
	for _, name := range Files {
		path := filepath.Join(e.Dir, name)
		if info, err := os.Stat(path); err == nil && info.Size() == 0 {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	file, err := outdir.Create(e.Dir, RunFile)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	return errors.Join(encoder.Encode(e), file.Close())
}
