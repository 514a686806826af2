// Package sweep is what package grainbench and "grain tune" agree on: the names
// of a sweep's cases, the units of their figures, and how the command asks a
// test binary for particular cases.
//
// The two sides may be of different versions, and the names are kept in results
// files, so all of this can be added to but never changed.
package sweep

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// A Shape is a way to run the items.
type Shape string

// The shapes.
const (
	Serial     Shape = "serial"     // a plain loop
	Goroutines Shape = "goroutines" // a goroutine for each item
	Pool       Shape = "pool"       // workers that take batches from one channel
	Grain      Shape = "grain"      // grain.For with default options
)

// The units that a case reports besides the standard ones, whose "op" is one
// pass over the items.
const (
	UnitTime     = "ns/item"      // elapsed time
	UnitCPU      = "cpu-ns/item"  // CPU time of the process, where the system gives it
	UnitBusy     = "busy-ns/item" // time inside the function; pools only
	UnitItems    = "items/op"     // items in a pass
	UnitAllItems = "all-items"    // Sweep's n, where a pass has fewer
	UnitIdle     = "idle-ns/item" // of UnitTime, a worker's mean wait for the last one to finish; pools, where a pass has fewer
	UnitMemory   = "peak-B"       // growth of the memory that the runtime holds
)

// A Case is one sub-benchmark. Only a Pool has Workers and Batch.
type Case struct {
	Shape          Shape
	Workers, Batch int
}

// String returns the name of the sub-benchmark.
func (c Case) String() string {
	if c.Shape == Pool {
		return fmt.Sprintf("shape=pool/workers=%d/batch=%d", c.Workers, c.Batch)
	}
	return "shape=" + string(c.Shape)
}

// A Name is the full name of a sub-benchmark, taken apart.
type Name struct {
	Sweep string // the benchmark that called Sweep
	Case  Case
	Procs int // GOMAXPROCS
}

const casePattern = `shape=(?:(serial|goroutines|grain)|pool/workers=([1-9]\d{0,8})/batch=([1-9]\d{0,8}))`

var nameSyntax = regexp.MustCompile(`^(.*)/` + casePattern + `(?:-([1-9]\d{0,5}))?$`)

// ParseName reads a name as "go test" prints it, and reports whether it is that
// of a sweep's case.
func ParseName(name string) (Name, bool) {
	m := nameSyntax.FindStringSubmatch(name)
	if m == nil {
		return Name{}, false
	}
	return Name{Sweep: m[1], Case: matchedCase(m[2:]), Procs: max(1, number(m[5]))}, true
}

// matchedCase makes a Case of the groups of casePattern.
func matchedCase(groups []string) Case {
	return Case{cmp.Or(Shape(groups[0]), Pool), number(groups[1]), number(groups[2])}
}

// number reads a group of digits. An absent group is 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// Ladder returns the counts 1, 2, 3, 4, 6, 8, 12, 16 and so on up to top, with
// top itself and, where it fits, extra.
func Ladder(top, extra int) []int {
	counts := []int{1, top, max(1, min(extra, top))}
	for n := 1; n <= top/2; n *= 2 {
		counts = append(counts, 2*n, min(3*n, top))
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// Ceiling returns the usual largest pool on a machine with procs processors.
func Ceiling(procs int) int { return max(256, 8*procs) }

// Workers returns the pool sizes to try on n items, up to ceiling.
func Workers(n, procs, ceiling int) []int {
	return Ladder(min(max(n, 4*procs), ceiling), procs)
}

// Batches returns the batch sizes above 1 that leave each worker a batch.
func Batches(n, workers int) []int {
	var sizes []int
	for size := 4; size <= min(n/workers, 1<<16); size *= 4 {
		sizes = append(sizes, size)
	}
	return sizes
}
