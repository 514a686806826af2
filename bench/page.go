package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	machineBlock = "machine"
	curvesBlock  = "curves"
)

// blocksOf names the parts of the page that a run of these sections rewrites.
func blocksOf(sections []*section) []string {
	names := []string{machineBlock}
	for _, s := range sections {
		names = append(names, s.name)
		if s.name == costName {
			names = append(names, curvesBlock)
		}
	}
	return names
}

// checkPage finds a missing marker before any time goes into measuring.
func checkPage(path string, sections []*section) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, name := range blocksOf(sections) {
		if _, err := replaceBlock(string(page), name, ""); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// writePage puts a section's table between its markers, and the chart beside
// the page. The rest of the page is kept.
func writePage(path string, s *section) error {
	blocks := map[string]string{
		machineBlock: describeMachine(),
		s.name:       fmt.Sprintf("%s\nRounds: %d.\n", s.table(false, true).markdown(), s.rounds),
	}
	if s.name == costName {
		all := curves(s)
		svg, err := chart(all)
		if err != nil {
			return err
		}
		chartPath := strings.TrimSuffix(path, filepath.Ext(path)) + ".svg"
		if err := os.WriteFile(chartPath, svg, 0o644); err != nil {
			return err
		}
		blocks[curvesBlock] = fmt.Sprintf("![Cost per task against task size, for grain and every peer](%s)\n\n%s",
			filepath.Base(chartPath), curveTable(all).markdown())
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(old)
	for name, content := range blocks {
		if page, err = replaceBlock(page, name, content); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

func replaceBlock(page, name, content string) (string, error) {
	begin, end := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no %s followed by %s", begin, end)
	}
	return before + begin + "\n\n" + content + "\n" + end + after, nil
}
