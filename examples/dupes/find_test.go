package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEveryVersionFindsTheEqualFiles(t *testing.T) {
	long := strings.Repeat("x", 300<<10) // several buffers
	tree := fstest.MapFS{}
	for name, text := range map[string]string{
		"a": "same", "deep/er/b": "same", "deep/c": "same",
		"same-size": "SAME", "other-size": "different",
		"long1": long + "1", "deep/long1": long + "1", "long2": long + "2",
		"empty1": "", "empty2": "",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	root := t.TempDir()
	if err := os.CopyFS(root, tree); err != nil {
		t.Fatal(err)
	}
	in := func(name string) string { return filepath.Join(root, name) }
	for link, target := range map[string]string{"link": "a", "loop": "."} {
		if err := os.Symlink(target, in(link)); err != nil {
			t.Log("going on without a symbolic link:", err)
		}
	}

	want := [][]string{{in("a"), in("deep/c"), in("deep/er/b")}, {in("deep/long1"), in("long1")}}
	for _, v := range versions {
		if got, err := v.find(t.Context(), root); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s found %q, %v; want %q", v.name, got, err, want)
		}
	}
}

func TestMissingFolderIsAnError(t *testing.T) {
	for _, v := range versions {
		if _, err := v.find(t.Context(), filepath.Join(t.TempDir(), "missing")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: error = %v, want one that says the folder is missing", v.name, err)
		}
	}
}

func TestUnreadableFilesAreNotEqual(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "gone"), t.TempDir()}
	sums := make([]digest, len(paths))
	for i, path := range paths {
		var err error
		if sums[i], err = hashFile(path, newBuffer()); err == nil {
			t.Fatalf("hashing %s succeeded", path)
		}
	}
	if sets := equalSets(paths, sums); len(sets) > 0 {
		t.Errorf("sets = %q, want none", sets)
	}
}
