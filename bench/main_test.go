package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

func command(args ...string) (exitCode int, stdout, stderr string) {
	var out, errs strings.Builder
	return run(args, &out, &errs), out.String(), errs.String()
}

// Between them these rows use every runner, every form and every kind of child process.
func TestQuickRun(t *testing.T) {
	code, out, errs := command("--quick", "^cost/.*/add", "delay/", "memory/pipe", "-all",
		"backend/collapse50/limiter", "phases/cpu-sleep", "busy/for")
	if code != 0 {
		t.Fatalf("exit code %d: %s", code, errs)
	}
	for _, want := range []string{"pool8/add", "gopool", "p99 µs", "pipe/100M", "Workers(", "failsafe-go, 50 ms window", "== busy"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	if strings.Contains(out, "met:") || strings.Contains(out, string(missed)) {
		t.Errorf("a quick run judged a target:\n%s", out)
	}
}

func TestNoPeersWithProfile(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu.prof")
	code, out, errs := command("-quick", "-nopeers", "-all", "-rounds=2", "-cpuprofile", profile, "cost/pool/add")
	if code != 0 || !strings.Contains(out, "rounds: 2") || !strings.Contains(out, "grain Pool") || strings.Contains(out, "channel pool") {
		t.Errorf("exit code %d, output:\n%s%s", code, out, errs)
	}
	if info, err := os.Stat(profile); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestList(t *testing.T) {
	if code, out, _ := command("-list", "pool8?/sha"); code != 0 || out != "cost/pool/sha\ncost/pool8/sha\n" {
		t.Errorf("exit code %d, output %q", code, out)
	}
}

func TestUsageErrors(t *testing.T) {
	for args, want := range map[string]string{
		"^cost/ nonesuch":               `no row matches "nonesuch"`,
		"(":                             "missing closing )",
		"-nonesuch":                     "not defined",
		"-rounds=-1":                    "at least 1",
		"-write page.md -quick":         "leave out -quick",
		"-write page.md cost/for":       `only a part of "cost"`,
		"-write nonesuch.md ^burst/":    "nonesuch.md",
		"-write main.go ^burst/ -list":  "no <!-- bench:machine -->",
		"-write page.md -nopeers burst": "-nopeers",
	} {
		if code, out, errs := command(strings.Fields(args)...); code != 2 || out != "" || !strings.Contains(errs, want) {
			t.Errorf("%s: exit code %d, output %q, error %q; want 2 and %q", args, code, out, errs, want)
		}
	}
}
