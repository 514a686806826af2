package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPerformancePageHasEveryMarker(t *testing.T) {
	if err := checkPage("../docs/performance.md", catalog(sizes{})); err != nil {
		t.Error(err)
	}
}

func TestWritePageChangesOnlyItsBlocks(t *testing.T) {
	const other = "<!-- bench:short -->kept<!-- /bench:short -->\nend\n"
	dir := t.TempDir()
	path := filepath.Join(dir, "page.md")
	old := "start\n<!-- bench:machine --><!-- /bench:machine --><!-- bench:curves --><!-- /bench:curves -->\n" +
		"<!-- bench:cost -->stale<!-- /bench:cost -->\n" + other
	if err := os.WriteFile(path, []byte(old), 0o644); err != nil {
		t.Fatal(err)
	}
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	write := func() string {
		if err := writePage(path, filledCatalog()[0]); err != nil {
			t.Fatal(err)
		}
		return read("page.md")
	}

	page := write()
	if !strings.HasPrefix(page, "start\n") || !strings.HasSuffix(page, other) || strings.Contains(page, "stale") {
		t.Errorf("page:\n%s", page)
	}
	for _, want := range []string{"](page.svg)", "| for/add | grain For | 100 |", "met: ≤ 2× hand split (1.00)<br>**missed**: 4×"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
	if write() != page {
		t.Error("writing the same figures again changed the page")
	}

	svg := read("page.svg")
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
	for _, r := range pools(grainFor, grainPool, grainPipe, grainRun, handSplit, concIter, concStream, rillOrdered) {
		if !strings.Contains(svg, ">"+r.name+"<") {
			t.Errorf("the chart's legend lacks %s", r.name)
		}
	}
}
