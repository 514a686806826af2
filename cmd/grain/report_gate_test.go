package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

const passLine = "PASS\n"

func goTestHead(pkg string) string { return "goos: linux\npkg: " + pkg + "\ncpu: One\n" }

func goTestOutput(pkg, results string) string { return goTestHead(pkg) + results + passLine }

// benchLines gives n samples that lie within n% above v.
func benchLines(name string, n int, v float64, unit string) (text string) {
	for i := range n {
		text += fmt.Sprintf("Benchmark%s 1 %v %s\n", name, v*(1+float64(i)/100), unit)
	}
	return text
}

func TestGate(t *testing.T) {
	a := func(n int, ns float64) string { return benchLines("A", n, ns, "ns/op") }
	b := benchLines("B", 7, 100, "ns/op")
	looped := func(line string, from int, ns float64) (text string) {
		for i := range 7 {
			text += fmt.Sprintf(line, from+i) + "\n" + goTestOutput("p", a(1, ns+float64(i)))
		}
		return text
	}
	const database = "db: postgres://app:hunter2@localhost:%d/test?sslkey=hunter2"
	for name, c := range map[string]struct {
		old, new string
		code     int
		stderr   string
	}{
		"one sample":               {a(1, 100), a(1, 100), 1, "too few samples"},
		"one sample, worse":        {a(1, 100) + b, a(1, 900) + b, 1, "look worse have too few samples (A (ns/op))"},
		"one sample, the same":     {a(1, 100) + b, a(1, 100) + b, 0, "\n  A (ns/op)"},
		"no direction":             {benchLines("A", 7, 1, "hits"), benchLines("A", 7, 1, "hits"), 1, "better=lower"},
		"killed":                   {goTestOutput("p", a(7, 100)+b), goTestHead("p") + a(7, 100), 1, "did not finish"},
		"killed in the last":       {goTestOutput("p", a(7, 100)), goTestHead("p") + a(5, 100), 1, "did not finish"},
		"killed, then another":     {goTestOutput("p", a(7, 100)) + goTestOutput("q", b), goTestHead("p") + goTestOutput("q", b), 1, "output of p stops"},
		"killed within a line":     {a(7, 100) + b, a(7, 100) + "BenchmarkB 1", 1, "cut short"},
		"both filtered":            {goTestHead("p") + b, goTestHead("p") + b, 0, ""},
		"baseline crashed":         {b + "panic: no row\n", a(7, 100) + b, 0, "missing from old"},
		"deleted":                  {goTestOutput("p", a(7, 100)+b), goTestOutput("p", b), 0, "missing from new:\n  A"},
		"moved":                    {goTestOutput("p", a(7, 100)) + goTestOutput("q", b), goTestOutput("r", a(7, 900)) + goTestOutput("q", b), 3, "r A (ns/op)"},
		"module renamed":           {goTestOutput("m/p", a(7, 100)) + goTestOutput("m/q", a(7, 900)), goTestOutput("n/q", a(7, 900)) + goTestOutput("n/p", a(7, 900)), 3, "%:\n  n/p A"},
		"other CPU":                {goTestOutput("p", b), strings.Replace(goTestOutput("p", b), "One", "Two", 1), 0, "the CPU is One in old and Two in new"},
		"other spelling":           {a(7, 1e6), benchLines("A", 7, 0.002, "sec/op"), 3, "1.03 ms to 2.06 ms"},
		"other spelling, the same": {benchLines("A", 7, 5e6, "B/s"), benchLines("A", 7, 5, "MB/s"), 0, ""},
		"an outlier":               {a(10, 100), a(9, 130) + a(1, 9000), 3, "A (ns/op)"},
		"from zero":                {benchLines("A", 4, 0, "allocs/op"), strings.Repeat("BenchmarkA 1 1 allocs/op\n", 4), 3, "from 0"},
		"logged seeds":             {looped("seed: %d", 10, 100), looped("seed: %d", 20, 900), 3, "A (ns/op)"},
		"the same seeds":           {looped("seed: %d", 10, 100), looped("seed: %d", 10, 900), 1, "--ignore seed"},
		"a logged password":        {looped(database, 10, 100), looped(database, 10, 100), 1, "postgres://xxxxx@localhost:10/"},
		"a logged token":           {looped("token: hunter2%d", 10, 100), looped("token: hunter2%d", 10, 100), 1, "token: xxxxx (7)"},
		"a password in a panic":    {b, b + "panic: dial redis://:hunter2@db\n", 1, "redis://xxxxx@db"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for file, text := range map[string]string{"old": c.old, "new": c.new} {
				if err := os.WriteFile(file, []byte(text), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			var stdout, stderr strings.Builder
			code := run(t.Context(), []string{"report", "old", "new", "--markdown", "--fail-over", "5", "--out", "out"}, &stdout, &stderr)
			if code != c.code || !strings.Contains(stderr.String(), c.stderr) || strings.Contains(stdout.String(), "): passed\n") != (code == 0) {
				t.Errorf("exit %d, want %d and %q:\n%s%s", code, c.code, c.stderr, &stderr, &stdout)
			}
			page, err := os.ReadFile(filepath.Join("out", report.FileName))
			if err != nil || strings.Contains(string(page)+stdout.String()+stderr.String(), "hunter2") {
				t.Errorf("the secret is shown, or the page is missing (%v)", err)
			}
		})
	}
}

func TestGateErrorRates(t *testing.T) {
	const builds, benchmarks = 100, 200
	for _, c := range []struct {
		samples                int
		noise, loss, threshold float64
		least, most            int // builds that fail
	}{
		{samples: 10, noise: 0.05, threshold: 5, most: builds / 20},
		{samples: 4, noise: 0.05, threshold: 5, most: builds / 20},
		{samples: 10, noise: 0.20, threshold: 1, most: builds / 20},
		{samples: 10, noise: 0.02, loss: 0.04, threshold: 5, most: builds / 20},
		{samples: 10, noise: 0.02, loss: 0.15, threshold: 5, least: builds, most: builds},
		{samples: 6, noise: 0.02, loss: 0.15, threshold: 5, least: builds, most: builds},
		{samples: 5, noise: 0.02, loss: 0.15, threshold: 5, least: builds * 9 / 10, most: builds},
		{samples: 4, noise: 0.05, loss: 9, threshold: 5, least: builds, most: builds},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		suite := func(loss float64) *report.Document {
			var set result.Set
			for b := range benchmarks {
				for range c.samples {
					set.Add(fmt.Sprint("B", b), 0, result.Value{Value: 1000 * (1 + loss) * math.Exp(c.noise*random.NormFloat64()), Unit: "ns/op"})
				}
				loss = 0 // only the first is slower
			}
			return &report.Document{Set: &set}
		}
		failed := 0
		for range builds {
			doc, err := report.Compare(suite(0), suite(c.loss))
			if err != nil {
				t.Fatal(err)
			}
			if gate := doc.ApplyGate(c.threshold, nil); len(gate.Worse)+len(gate.Obstacles) > 0 {
				failed++
			}
		}
		if t.Logf("%+v: %d of %d builds failed", c, failed, builds); failed < c.least || failed > c.most {
			t.Fail()
		}
	}
}
