package result

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
)

func create(t *testing.T, dir string) *Writer {
	t.Helper()
	w, err := Create(dir, Lab, []Config{{"cpu", "two\nlines"}, {"unset", ""}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w
}

func TestWrittenFileReadsBackBeforeClose(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir)
	if set, err := Load(dir); err != nil || set.Kind != Lab {
		t.Fatalf("a run stopped before its first sample: %v", err)
	}
	note := Note{"failed", "A/b", "panic: \"boom\"\n\tkey: value\nBenchmarkFake \t1\t2 ns/op \x1b[31m"}
	err := errors.Join(
		w.Round(1), w.Add("A/b", 10, Value{1.0 / 3, "ns/op"}, Value{math.NaN(), "B/op"}),
		w.Note(note), w.Note(Note{Kind: "warning", Text: strings.Repeat("\x00", 100_000)}),
		w.Round(3), w.Add("A/b", 0, Value{1e21, "ns/op"}))
	if err != nil {
		t.Fatal(err)
	}

	set, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	s := set.Get("A/b", "ns/op")
	if len(set.Series) != 1 || !slices.Equal(s.Values, []float64{1.0 / 3, 1e21}) || !slices.Equal(s.Rounds, []int{1, 3}) ||
		len(set.Notes) != 2 || set.Notes[0] != note || set.Value("cpu") != "two lines" || len(set.Warnings) > 0 {
		t.Errorf("read back\n%.1000s", describe(set))
	}

	// benchstat reads with benchfmt, and starts a table for each configuration.
	files := benchfmt.Files{Paths: []string{filepath.Join(dir, FileName)}}
	results := 0
	for files.Scan() {
		res, ok := files.Result().(*benchfmt.Result)
		if !ok {
			t.Fatalf("benchfmt complains: %v", files.Result())
		}
		var keys []string
		for _, c := range res.Config {
			if c.File {
				keys = append(keys, c.Key)
			}
		}
		if results++; !slices.Equal(keys, []string{formatKey, kindKey, "cpu"}) {
			t.Errorf("benchfmt sees the configuration %v", keys)
		}
	}
	if files.Err() != nil || results != 2 {
		t.Errorf("benchfmt read %d results: %v", results, files.Err())
	}
}

func TestWriterRefusesWhatWouldNotReadBack(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir)
	_, badKey := Create(t.TempDir(), Lab, []Config{{"Two words", "x"}})
	_, again := Create(dir, Tune, nil)
	for what, err := range map[string]error{
		"a key with a space":  badKey,
		"an earlier file":     again,
		"a name with a space": w.Add("a b", 1, Value{1, "ns/op"}),
		"an empty unit":       w.Add("a", 1, Value{1, ""}),
		"no finite value":     w.Add("a", 1, Value{math.Inf(1), "ns/op"}),
		"a note with no kind": w.Note(Note{Text: "x"}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}
	if text, _ := os.ReadFile(filepath.Join(dir, FileName)); string(text) != "grain-format: 1\ngrain-kind: lab\ncpu: two lines\n" {
		t.Errorf("the file holds %q", text)
	}
}
