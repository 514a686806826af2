package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const plainFile = `goos: linux
goarch: amd64
pkg: example.com/codec
cpu: Some® CPU @ 2.20GHz
BenchmarkParse-8   	    1000	      1250 ns/op	      64 B/op
BenchmarkParse-8   	    1000	      1300 ns/op	      64 B/op
BenchmarkHash/µ=1-8         	1000000000	         0.25 ns/op	       0 B/op
BenchmarkHash/µ=1-8         	1000000000	         0.75 ns/op	      16 B/op
`

const labFile = `grain-format: 1
grain-kind: lab
cores: 2
Round 1
BenchmarkSpawn/pool	10	96.5 ns/op	2770 rss-B
Note skipped "Memory/n=1000000" "needs 3 GB:\n\"free\"  is 1"
Round 2
BenchmarkSpawn/pool	10	98 ns/op	2800 rss-B
`

func mustRead(t *testing.T, text string) *Set {
	t.Helper()
	set, err := Read(strings.NewReader(text), "input")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// describe writes out everything that a set holds.
func describe(set *Set) string {
	text := fmt.Sprintf("kind %q config %q notes %q warnings %q\n", set.Kind, set.Config, set.Notes, set.Warnings)
	for _, s := range set.Series {
		text += fmt.Sprintln("{"+s.Package, s.Name, s.Unit, s.Values, fmt.Sprint(s.Rounds)+"}"+Label(s.Variant))
	}
	return text
}

func TestReadCleanFiles(t *testing.T) {
	for text, want := range map[string]string{
		plainFile: `kind "" config [{"goos" "linux"} {"goarch" "amd64"} {"pkg" "example.com/codec"} {"cpu" "Some® CPU @ 2.20GHz"}] notes [] warnings []
{example.com/codec Parse-8 ns/op [1250 1300] [0 0]}
{example.com/codec Parse-8 B/op [64 64] [0 0]}
{example.com/codec Hash/µ=1-8 ns/op [0.25 0.75] [0 0]}
{example.com/codec Hash/µ=1-8 B/op [0 16] [0 0]}
`,
		labFile: `kind "lab" config [{"grain-format" "1"} {"grain-kind" "lab"} {"cores" "2"}] notes [{"skipped" "Memory/n=1000000" "needs 3 GB:\n\"free\"  is 1"}] warnings []
{ Spawn/pool ns/op [96.5 98] [1 2]}
{ Spawn/pool rss-B [2770 2800] [1 2]}
`,
	} {
		if got := describe(mustRead(t, text)); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func eachLine(change func(line string) string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		for line := range strings.Lines(text) {
			out.WriteString(change(strings.TrimSuffix(line, "\n")) + "\n")
		}
		return out.String()
	}
}

func prefixed(prefix string) func(string) string {
	return eachLine(func(line string) string { return prefix + line })
}

func replaced(old, with string) func(string) string {
	return func(text string) string { return strings.ReplaceAll(text, old, with) }
}

func encoded(enc encoding.Encoding) func(string) string {
	return func(text string) string {
		out, _ := enc.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return out
	}
}

func event(pkg, output string) string {
	line, _ := json.Marshal(map[string]string{"Action": "output", "Package": pkg, "Output": output})
	return string(line) + "\n"
}

var forms = map[string]func(string) string{
	"CRLF":                 replaced("\n", "\r\n"),
	"CR":                   replaced("\n", "\r"),
	"blank lines":          replaced("\n", " \n\n"),
	"no final line ending": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"zeros at the end":     func(text string) string { return text + strings.Repeat("\x00", 5000) },
	"byte-order mark":      func(text string) string { return "\ufeff" + text },
	"UTF-16LE":             encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
	"UTF-16BE":             encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	"spaces for tabs":      replaced("\t", " "),
	"no-break spaces":      replaced("\t", "\u00a0"),
	"indented":             prefixed("    "),
	"colour":               eachLine(func(line string) string { return "\x1b[1;32m" + strings.ReplaceAll(line, "\t", "\x1b[0m\t") + "\x1b[K" }),
	"GitHub Actions":       prefixed("2026-03-01T14:25:00.1234567Z "),
	"gh run view":          prefixed("Benchmark\tRun go test\t2026-03-01T14:25:00.1234567Z "),
	"GitLab":               prefixed("2026-03-01T14:25:00.123456Z 01O "),
	"Jenkins":              prefixed("[2026-03-01T14:25:00.123+01:00] "),
	"time of day":          prefixed("[14:25:00] "),
	"log package":          prefixed("2026/03/01 14:25:00 "),
	"ts":                   prefixed("Mar  1 14:25:00 "),
	"Unix time":            prefixed("1772375100.25 "),
	"docker build":         prefixed("#8 12.34 "),
	"docker compose":       prefixed("bench-1  | "),
	"coloured timestamp":   prefixed("\x1b[90m14:25:00\x1b[0m "),
	"a log around it": func(text string) string {
		return "go: downloading example.com/x v1.0.0\ntoken: secret\n" + text + "PASS\nok  \texample.com/codec\t1.2s\n"
	},
	"log lines between": replaced("\nBenchmark", "\nPASS\nok  \tother\t0.1s\ngo: downloading x v1\nwarning: low battery\nUnit tests passed\nWarning: slow disk\nBenchmarking 3 100 items\n"+
		"    x_test.go:12: BenchmarkOld-8 \t1\t5 ns/op\n# BenchmarkOld-8 \t1\t5 ns/op\nBenchmark"),
	"go test -json": eachLine(func(line string) string {
		half := strings.Index(line, "\t") + 1
		return event("", line[:half]) + event("other", "noise") + event("other", "\n") + event("", line[half:]+"\n") + `{"Action":"pass"}`
	}),
}

func TestEveryFormReadsAsTheCleanFile(t *testing.T) {
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{plainFile, labFile} {
				set, err := Read(iotest.OneByteReader(strings.NewReader(form(text))), "input")
				if err != nil {
					t.Fatal(err)
				}
				if got, want := describe(set), describe(mustRead(t, text)); got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			}
		})
	}
}

func TestRealBenchmarksThatPrint(t *testing.T) {
	for _, flag := range []string{"-v=false", "-v", "-json"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			out, err := exec.Command("go", "test", flag, "-vet=off", "-bench=.", "-benchtime=2x", "-count=2", "-cpu=2", "./testdata/noisy").CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			for _, form := range []string{"CRLF", "GitHub Actions", "UTF-16LE"} {
				set := mustRead(t, forms[form](string(out)))
				if len(set.Series) != 8 || len(set.Warnings) > 0 || set.Value("goos") == "" {
					t.Fatalf("%s: want goos, 8 series and no warning, got\n%sfrom\n%s", form, describe(set), out)
				}
				for i, s := range set.Series {
					if v := float64(100 + i); s.Name != fmt.Sprintf("Prints/way%d-2", i) || !slices.Equal(s.Values, []float64{v, v}) {
						t.Errorf("%s: series %d is %v", form, i, *s)
					}
				}
			}
		})
	}
}

// A file cut anywhere in its last line gives no figure from that line, and says
// so.
func TestLastLineCutShort(t *testing.T) {
	for _, text := range []string{plainFile, labFile, "BenchmarkA 1 5 ns/op 1 B/op\nBenchmarkB 1 1234 ns/op 16 B/op\n"} {
		start := strings.LastIndex(text, "\nBenchmark") + 1
		want := mustRead(t, text[:start]).Series
		for end := start + 1; end < len(text)-1; end++ {
			for _, cut := range []string{text[:end], event("", text[:start]) + event("", text[start:end])} {
				set := mustRead(t, cut)
				if !reflect.DeepEqual(set.Series, want) || len(set.Warnings) != 1 || !strings.Contains(set.Warnings[0], "cut short") {
					t.Errorf("cut after %q:\n%s", text[start:end], describe(set))
				}
			}
		}
	}
}

func TestWholeLastLineNeedsNoLineEnding(t *testing.T) {
	for _, text := range []string{
		"note: a\nBenchmarkA 1 5 bytes\nnote: b\nBenchmarkA 1 6 bytes\nBenchmarkA 1 7 bytes",
		"BenchmarkA 1 0 errors\nBenchmarkA 1 5 ns/op 1 B/op\nBenchmarkA 1 2 errors",
		"BenchmarkA 1 5 ns/op\nBenchmarkA 1 0 errors\nBenchmarkB 1 5 ns/op\nBenchmarkB 1 2 errors",
		"BenchmarkA 1 5 ns/op 1 B/op\nBenchmarkA 1 0 x 1 y\nBenchmarkB 1 5 ns/op\nBenchmarkB 1 5 MB/s\nBenchmarkB 1 5 B/op\nBenchmarkB 1 2 x 3 y",
	} {
		if got, want := describe(mustRead(t, text)), describe(mustRead(t, text+"\n")); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestLinesOfOtherTools(t *testing.T) {
	set := mustRead(t, "Benchmarkjson_util 1 123 text-bytes\nBenchmarkzip\t1 456 ns/GC\nnote: b\nBenchmarkzip\t1 789 ns/GC\n")
	if got, want := describe(set), "{ json_util text-bytes [123] [0]}no note\n{ zip ns/GC [456] [0]}no note\n{ zip ns/GC [789] [0]}note: b\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestDoubtfulLinesAreReportedNotRead(t *testing.T) {
	const good = "BenchmarkA 1 5 ns/op\n"
	for text, want := range map[string]string{
		good + "BenchmarkA 1 1,250 ns/op\n" + good:                                 "line 2: BenchmarkA has no readable figures",
		good + "BenchmarkA 1 1 234 567 ns/op\n" + good:                             "line 2: BenchmarkA has no readable figures",
		good + "BenchmarkB-8 \tpanic: boom\nexit status 2\n" + good:                "line 2: the run crashed (panic: boom)",
		good + "BenchmarkB-8 \t--- FAIL: BenchmarkB-8\n" + good:                    "BenchmarkB-8",
		good + "--- FAIL: BenchmarkB\n" + good:                                     "line 2: BenchmarkB failed",
		good + "BenchmarkA 1 NaN ns/op\n" + good:                                   "not a usable figure",
		good + "   100\t 7 ns/op\n" + good:                                         "follow no benchmark's name",
		good + "was BenchmarkA 1 7 ns/op\n" + good:                                 "follow no benchmark's name",
		good + good + "BenchmarkA 1 7 ns/\n":                                       "cut short",
		event("", good+good) + `{"Action":"output","Output":"BenchmarkA 1 7 ns/op`: "cut short",
		"cpu: Some\xae CPU\n" + good + good:                                        "line 1: some bytes are not UTF-8",
		strings.Repeat("grain-format: 1\n"+good, 2):                                "a second run starts here",
		event("", good) + `{"Action":"output",}` + "\n" + event("", good):          "line 2: this event is not valid JSON",
		"Unit ns/op better=lower\nUnit ns/op better=higher\n" + good + good:        "an earlier line has better=lower",
		"grain-format: 1\n" + good + good + `Note failed "A" "cra`:                 "cut short",
		good + strings.Repeat("BenchmarkA 1 x ns/op\n", 25) + good:                 "and 15 more",
	} {
		set := mustRead(t, text)
		if len(set.Series) != 1 || !slices.Equal(set.Series[0].Values, []float64{5, 5}) || !strings.Contains(strings.Join(set.Warnings, "\n"), want) {
			t.Errorf("%q: want two samples of 5 and the warning %q, got\n%s", text, want, describe(set))
		}
	}
}

func TestPackagesStayApart(t *testing.T) {
	set := mustRead(t, event("a", "BenchmarkX-2 \t")+event("b", "BenchmarkX-2 \t")+event("b", "1\t7 ns/op\n")+event("a", "1\t5 ns/op\n"))
	if got := describe(set); !strings.Contains(got, "{b X-2 ns/op [7] [0]}\n{a X-2 ns/op [5] [0]}") || !set.ManyPackages() {
		t.Errorf("got\n%s", got)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	write("runs/monday/results.txt", labFile)
	for path, want := range map[string]string{
		write("1", ""):                                  "it is empty",
		write("2", "\ufeff \r\n"):                       "it is empty",
		write("3", "PASS\nok  \tpkg\t0.1s\n"):           "no benchmark results",
		write("4", "--- FAIL: BenchmarkA\nFAIL\n"):      "BenchmarkA failed",
		write("5", "\x1f\x8b\x08\x00"):                  "unpack it first",
		write("6", strings.Repeat("\x00", 9000)):        "binary file",
		write("7", "grain-format: 2\n"+plainFile):       "grain-format 2, from a newer grain",
		write("8", labFile+"grain-format: 2\n"):         "grain-format 2, from a newer grain",
		write("9", "grain-format: one\n"+plainFile):     "not a version number",
		write("10", strings.Repeat("x", 2*MaxLineSize)): "line 1 is longer than the limit of 4 MiB",
		write("11", encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))(plainFile)): "save it as UTF-8",
		write("12", encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM))(plainFile)):          "save it as UTF-8",
		program:                      "binary file",
		t.TempDir():                  "has no results.txt",
		filepath.Join(dir, "runs"):   "monday",
		filepath.Join(dir, "absent"): "cannot read",
	} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("Load(%s): %v, want the path and %q", path, err, want)
		}
	}
}

// endless repeats a text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestLimits(t *testing.T) {
	if _, err := read(endless("PASS\n"), 10_000); !errors.Is(err, errTooLarge) {
		t.Errorf("an endless stream: %v", err)
	}
	if _, err := read(io.LimitReader(endless(event("p", strings.Repeat("x", 1000))), spoolOver+1e6), MaxFileSize); err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Errorf("a long line in a long pipe of JSON events: %v", err)
	}

	file, err := os.Open("read_test.go")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	_, err = read(file, 100)
	if offset, _ := file.Seek(0, io.SeekCurrent); !errors.Is(err, errTooLarge) || offset != 0 {
		t.Errorf("a large file: %v after reading %d bytes, want it refused unread", err, offset)
	}

	long := "Benchmark" + strings.Repeat("x ", 100_000) + "\n"
	if got, want := describe(mustRead(t, long+plainFile)), describe(mustRead(t, plainFile)); got != want {
		t.Errorf("after a long line within the limit, got\n%s", got)
	}
}

func FuzzRead(f *testing.F) {
	for _, form := range forms {
		f.Add(form(plainFile))
		f.Add(form(labFile))
	}
	f.Add("sayBenchmarkA-8 \thello\nhello 100\t 5 ns/op\n")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Read(strings.NewReader(text), "input")
		if err != nil {
			return
		}
		for _, s := range set.Series {
			if median := s.Summary().Median; math.IsNaN(median) || math.IsInf(median, 0) || !oneWord(s.Unit) || len(s.Rounds) != len(s.Values) {
				t.Errorf("unusable series %v", *s)
			}
		}
		again, err := Read(iotest.OneByteReader(strings.NewReader(text)), "input")
		if err != nil || describe(again) != describe(set) {
			t.Errorf("short reads change the result: %v", err)
		}
	})
}
