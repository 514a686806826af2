// Command dupes lists the files under a folder that have the same contents.
//
//	dupes FOLDER
//
// It prints each set of equal files, with an empty line after it. Empty files
// and symbolic links are left out. What cannot be read is reported at the end,
// with exit status 1.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
)

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "usage: dupes FOLDER")
		os.Exit(2)
	}
	sets, err := find(context.Background(), os.Args[1])
	for _, set := range sets {
		fmt.Print(strings.Join(set, "\n"), "\n\n")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dupes:", err)
		os.Exit(1)
	}
}
