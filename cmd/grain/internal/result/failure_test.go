package result

import (
	"os/exec"
	"strings"
	"testing"
)

func TestFailuresAreTold(t *testing.T) {
	good := result("A", 5)
	for text, want := range map[string]string{
		"panic: boom\n\ngoroutine 1 [running]:\nexit status 2\nFAIL\tp\t1.4s\nFAIL\n": "line 1: the run crashed (panic: boom)",
		"BenchmarkB-8 \tfatal error: out of memory\n":                                 "line 1: the run crashed (fatal error: out of memory)",
		"signal: killed\nFAIL\tp\t9s\nFAIL\tq\t1s\n":                                  "line 1: the run crashed (signal: killed); line 3: q failed",
		"--- FAIL: TestFind (0.00s)\nFAIL\nexit status 1\nFAIL\tp\t0.1s\n":            "line 1: TestFind failed",
		"# p\n./a.go:4:2: undefined: x\nFAIL\tp [build failed]\n":                     "line 3: p failed to build",
		"FAIL p [setup failed]\n":                                                     "line 1: p failed to build",
		"exit status 1\n":                                                             "line 1: the run failed",
		`{"Action":"fail","Package":"p"}` + "\n":                                      "line 1: p failed",
		"    a_test.go:9: panic: recovered\nFAILOVER took 3s\n--- SKIP: BenchmarkB\n": "",
	} {
		set := mustRead(t, text+good)
		if got := strings.Join(set.Failures, "; "); got != want || len(set.Warnings) != len(set.Failures) {
			t.Errorf("%q: got %q with the warnings %q, want %q", text, got, set.Warnings, want)
		}
	}

	set := mustRead(t, good+strings.Repeat("BenchmarkA 1 x ns/op\n", 2*maxWarnings)+"panic: boom\n")
	if !strings.Contains(set.Warnings[0], "panic: boom") {
		t.Errorf("skipped lines hide the failure: %q", set.Warnings)
	}
}

func TestRealFailures(t *testing.T) {
	for _, flag := range []string{"-v=false", "-v", "-json"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			out, _ := exec.Command("go", "test", flag, "-vet=off", "-bench=.", "-benchtime=2x", "./testdata/failing", "./testdata/absent").CombinedOutput()
			set := mustRead(t, string(out))
			told := strings.Join(set.Failures, "\n")
			for _, want := range []string{"BenchmarkFatal failed", "panic: second round", "absent failed to build"} {
				if !strings.Contains(told, want) || len(set.Series) != 1 {
					t.Errorf("want one series and %q, got\n%sfrom\n%s", want, describe(set), out)
				}
			}
		})
	}
}
