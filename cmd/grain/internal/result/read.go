package result

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ErrNoResults is wrapped by the error for input without a sample or a note.
var ErrNoResults = errors.New("no benchmark results")

// Load reads a results file, or the one in a folder.
func Load(path string) (*Set, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, FileName)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, path)
}

// Read reads Go benchmark output. Source names it in messages.
func Read(r io.Reader, source string) (*Set, error) {
	set := &Set{Source: source}
	round := 0
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		line := lines.Text()
		f := strings.Fields(line)
		var note Note
		if key, value, ok := strings.Cut(line, ": "); ok && validKey(key) && set.Value(key) == "" {
			set.Config = append(set.Config, Config{key, value})
		} else if n, _ := fmt.Sscanf(line, "Note %s %q %q", &note.Kind, &note.Name, &note.Text); n == 3 {
			set.Notes = append(set.Notes, note)
		} else if len(f) == 2 && f[0] == "Round" {
			round, _ = strconv.Atoi(f[1])
		} else if strings.HasPrefix(line, "Benchmark") {
			for i := 2; i+1 < len(f); i += 2 {
				if v, err := strconv.ParseFloat(f[i], 64); err == nil {
					set.Add(strings.TrimPrefix(f[0], "Benchmark"), round, Value{v, f[i+1]})
				}
			}
		}
	}
	set.Kind = Kind(set.Value(kindKey))
	return set, lines.Err()
}
