package diagnose

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

func fixOf(edits ...check.Edit) check.Finding { return check.Finding{Fix: &check.Fix{Edits: edits}} }

// The file is in a folder with a space, below the top of a repository.
func TestAPatchAppliesToAFileAsItWasSaved(t *testing.T) {
	const before, after = "package a\n\nfunc f() {\n\tlock()\n\treturn\n}\n", "package a\n\nfunc f() {\n\tlock()\n\tunlock()\n\treturn\n}\n"
	for name, save := range map[string]func(string) string{
		"plain":           strings.Clone,
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"BOM":             func(s string) string { return "\ufeff" + s },
		"no last newline": strings.TrimSpace,
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			file := filepath.Join(top, "module", "my pkg", "a.go")
			_ = os.MkdirAll(filepath.Dir(file), 0o777) // WriteFile fails if this has
			if err := os.WriteFile(file, []byte(save(before)), 0o666); err != nil {
				t.Fatal(err)
			}
			t.Chdir(filepath.Join(top, "module"))
			at := strings.Index(save(before), "return")
			edit := check.Edit{File: file, Start: at, End: at, Text: "unlock()\n\t"}
			p, err := newPatch(fixOf(edit), fixOf(edit))
			if err != nil {
				t.Fatal(err)
			}
			if p.moved(file, 4) != 4 || p.moved(file, 5) != 6 {
				t.Errorf("lines 4 and 5 become %d and %d", p.moved(file, 4), p.moved(file, 5))
			}
			text, _, err := p.unified()
			if err != nil {
				t.Fatal(err)
			}
			for _, args := range [][]string{{"init", "-q", top}, {"-c", "core.autocrlf=false", "apply"}} {
				git := exec.Command("git", args...)
				git.Stdin = strings.NewReader(string(text))
				if out, err := git.CombinedOutput(); err != nil {
					t.Fatalf("%v: %s\n%s", err, out, text)
				}
			}
			if got, _ := os.ReadFile(file); string(got) != save(after) {
				t.Errorf("got %q", got)
			}
			if _, err := newPatch(fixOf(check.Edit{File: file, End: 5}), fixOf(check.Edit{File: file, Start: 3, End: 8})); err == nil {
				t.Error("two edits of the same text were accepted")
			}
		})
	}
}

func TestWhichEndIsWorse(t *testing.T) {
	ends := map[string]capture.Exit{
		"ok": {}, "failed": {Code: 1, FailedTests: []string{"A"}}, "more failed": {Code: 1, FailedTests: []string{"A", "B"}},
		"crashed": {Code: 2}, "hung": {Code: 2, Deadlocked: true}, "stopped": {Stopped: true}, "nothing": {RanNothing: true},
	}
	for change, want := range map[string]bool{
		"hung>ok": false, "failed>failed": false, "more failed>failed": false, "stopped>stopped": false, "hung>stopped": false,
		"ok>failed": true, "failed>more failed": true, "hung>crashed": true, "ok>hung": true, "ok>stopped": true, "ok>nothing": true,
	} {
		if before, after, _ := strings.Cut(change, ">"); worse(ends[after], ends[before]) != want {
			t.Errorf("%s: worse is not %t", change, want)
		}
	}
}
