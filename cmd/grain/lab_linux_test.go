package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/loopback"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// eventually polls, as other processes cannot be run in fake time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// commandLines returns those of the processes that have mark in their environment.
func commandLines(mark string) string {
	var lines strings.Builder
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if environment, _ := os.ReadFile(dir + "/environ"); bytes.Contains(environment, []byte(mark)) {
			line, _ := os.ReadFile(dir + "/cmdline")
			lines.Write(append(line, '\n'))
		}
	}
	return lines.String()
}

func TestAStoppedLabKeepsItsSamplesAndLeavesNoProcess(t *testing.T) {
	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(stop.String(), func(t *testing.T) {
			dir := t.TempDir()
			mark := "GRAIN_TEST_RUN=" + dir
			lab := exec.CommandContext(t.Context(), "grain", "lab", "io", "--quick", "--out", dir)
			lab.Env = append(os.Environ(), mark, "GORACE=atexit_sleep_ms=0")
			if err := lab.Start(); err != nil {
				t.Fatal(err)
			}
			eventually(t, "there is a sample, and a server runs", func() bool {
				set, err := result.Load(dir)
				return err == nil && len(set.Series) > 0 && strings.Contains(commandLines(mark), loopback.Command)
			})
			if err := lab.Process.Signal(stop); err != nil {
				t.Fatal(err)
			}
			_ = lab.Wait() // the exit code is checked below
			eventually(t, "its processes are gone", func() bool { return commandLines(mark) == "" })

			if stop == syscall.SIGINT {
				page, _ := os.ReadFile(filepath.Join(dir, report.FileName))
				if code := lab.ProcessState.ExitCode(); code != exitInterrupted || !bytes.Contains(page, []byte("was interrupted")) {
					t.Errorf("exit code %d and a page of %d bytes, want 130 and a page that says so", code, len(page))
				}
			}
			var stdout bytes.Buffer
			if code := run(t.Context(), []string{"report", dir, "--out", t.TempDir()}, &stdout, io.Discard); code != 0 || !strings.Contains(stdout.String(), "io-wins-on-one-core") {
				t.Errorf("grain report exits with %d:\n%s", code, &stdout)
			}
		})
	}
}

func TestTooFewDescriptorsLeaveClaimsUntested(t *testing.T) {
	lab := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -n 100 && exec grain lab server --out "$0"`, t.TempDir())
	out, err := lab.CombinedOutput()
	words := strings.Join(strings.Fields(string(out)), " ")
	if err != nil || !strings.Contains(words, "untested A server with") || !strings.Contains(words, "raise it with ulimit -n") {
		t.Errorf("%v:\n%s", err, out)
	}
}
