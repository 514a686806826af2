// Package snapshot holds the goroutines of a program at one instant, in buckets
// of those that have the same stack.
package snapshot

// A Snapshot is one dump or goroutine profile.
type Snapshot struct {
	Cut bool // it ends early, so it may lack goroutines
}
