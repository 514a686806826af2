package main

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A catalog holds the paths of files by their size. It is safe for concurrent scans.
type catalog struct {
	mu     sync.Mutex
	bySize map[int64][]string
}

// scan adds the files in dir and calls descend for each folder in it.
func (c *catalog) scan(dir string, descend func(dir string)) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case entry.IsDir():
			descend(path)
		case entry.Type().IsRegular():
			if info, statErr := entry.Info(); statErr != nil {
				err = errors.Join(err, statErr)
			} else if info.Size() > 0 {
				c.add(path, info.Size())
			}
		}
	}
	return err
}

func (c *catalog) add(path string, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySize == nil {
		c.bySize = map[int64][]string{}
	}
	c.bySize[size] = append(c.bySize[size], path)
}

// candidates returns, sorted, the files that share their size with another.
// No other file needs to be read.
func (c *catalog) candidates() []string {
	var paths []string
	for _, sameSize := range c.bySize {
		if len(sameSize) > 1 {
			paths = append(paths, sameSize...)
		}
	}
	slices.Sort(paths)
	return paths
}

// A digest identifies a file's contents. It is zero if the file could not be read.
type digest [sha256.Size]byte

func newBuffer() []byte { return make([]byte, 128<<10) }

func hashFile(path string, buf []byte) (digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return digest{}, err
	}
	defer file.Close()
	hash := sha256.New()
	// The wrapper hides File.WriteTo, which would allocate a buffer of its own.
	if _, err := io.CopyBuffer(hash, struct{ io.Reader }{file}, buf); err != nil {
		return digest{}, err
	}
	return digest(hash.Sum(nil)), nil
}

// equalSets groups the paths that have the same digest.
func equalSets(paths []string, sums []digest) [][]string {
	bySum := map[digest][]string{}
	for i, sum := range sums {
		bySum[sum] = append(bySum[sum], paths[i])
	}
	var sets [][]string
	for sum, set := range bySum {
		if len(set) > 1 && sum != (digest{}) {
			sets = append(sets, set)
		}
	}
	slices.SortFunc(sets, slices.Compare)
	return sets
}
