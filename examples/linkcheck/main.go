// Command linkcheck crawls a site and lists its broken links.
//
//	linkcheck http://localhost:8080/
//
// It requests nothing outside the scheme, host and port of the first page. When
// the site answers 429 it slows down and tries again. The exit status is 1 if a
// link is broken.
package main

import (
	"context"
	"fmt"
	"os"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: linkcheck URL")
		os.Exit(2)
	}
	s, err := newSite(os.Args[1])
	if err == nil {
		err = crawl(context.Background(), s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "linkcheck:", err)
		os.Exit(2)
	}
	broken := s.report()
	for _, line := range broken {
		fmt.Println(line)
	}
	fmt.Fprintf(os.Stderr, "%d checked, %d broken, %d requests refused with 429\n", len(s.seen), len(broken), s.refusals.Load())
	if len(broken) > 0 {
		os.Exit(1)
	}
}
