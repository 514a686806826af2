// Overlay prepares the build of the explored tests. Run in the module's root,
// it writes into a directory the rewritten source of each package that has such
// tests, of the module's packages that those import, and overlay.json for go
// test's -overlay flag. It prints the packages to test.
//
// A line such as this in an explored test gives a constant of its package
// another value, so that a few items reach what would take thousands:
//
//	//explore:const largeSegment = 2
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	explorer   = "github.com/grain/grain/internal/explore"
	simulator  = explorer + "/sim"
	testSuffix = "_explore_test.go"
)

// A listing is what go list says of a package.
type listing struct {
	ImportPath, Dir                    string
	GoFiles, TestGoFiles, XTestGoFiles []string
	Imports, TestImports, XTestImports []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: overlay directory")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal("overlay: ", err)
	}
}

func run(dir string) error {
	packages, err := list()
	if err != nil {
		return err
	}
	replace := map[string]string{} // an empty replacement hides a file
	var sources, imports []string
	for _, p := range packages {
		explored := false
		for _, name := range slices.Concat(p.TestGoFiles, p.XTestGoFiles) {
			if strings.HasSuffix(name, testSuffix) {
				explored, sources = true, append(sources, filepath.Join(p.Dir, name))
			} else {
				replace[filepath.Join(p.Dir, name)] = ""
			}
		}
		if explored {
			fmt.Println(p.ImportPath)
			imports = slices.Concat(imports, []string{p.ImportPath}, p.TestImports, p.XTestImports)
		}
	}
	for done := map[string]bool{explorer: true, simulator: true}; len(imports) > 0; imports = imports[1:] {
		i := slices.IndexFunc(packages, func(p listing) bool { return p.ImportPath == imports[0] })
		if i < 0 || done[imports[0]] {
			continue
		}
		done[imports[0]] = true
		imports = append(imports, packages[i].Imports...)
		for _, name := range packages[i].GoFiles {
			sources = append(sources, filepath.Join(packages[i].Dir, name))
		}
	}
	if err := rewriteAll(sources, dir, replace); err != nil {
		return err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600)
}

func list() (packages []listing, _ error) {
	cmd := exec.Command("go", "list", "-tags", "explore",
		"-json=ImportPath,Dir,GoFiles,TestGoFiles,XTestGoFiles,Imports,TestImports,XTestImports", ".", "./internal/...")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listing
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

var constDirective = regexp.MustCompile(`(?m)^//explore:const (\w+) = (\S+)`)

// rewriteAll writes the sources into dir, and adds them to replace. The tests must come first.
func rewriteAll(sources []string, dir string, replace map[string]string) error {
	constants := map[constant]string{} // yet to be met
	for i, name := range sources {
		source, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		for _, match := range constDirective.FindAllStringSubmatch(string(source), -1) {
			constants[constant{filepath.Dir(name), match[1]}] = match[2]
		}
		text, err := rewrite(name, source, constants)
		if err != nil {
			return err
		}
		replace[name] = filepath.Join(dir, fmt.Sprint(i, "_", filepath.Base(name)))
		if err := os.WriteFile(replace[name], []byte(text), 0o600); err != nil {
			return err
		}
	}
	for c := range constants {
		return fmt.Errorf("%s declares no constant %s", c.dir, c.name)
	}
	return nil
}
