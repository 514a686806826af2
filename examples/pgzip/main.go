// Command pgzip compresses standard input to standard output on all cores.
//
//	pgzip <FILE >FILE.gz
//
// The output is a series of gzip members, which gzip reads as one file.
package main

import (
	"context"
	"fmt"
	"os"
)

func main() {
	if len(os.Args) != 1 {
		fmt.Fprintln(os.Stderr, "usage: pgzip <FILE >FILE.gz")
		os.Exit(2)
	}
	if err := compress(context.Background(), os.Stdout, os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, "pgzip:", err)
		os.Exit(1)
	}
}
