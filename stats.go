package grain

import "time"

// Stats holds the counts of a call, a [Pool] or a [Limiter] at one moment.
//
// An item counts once, however often it is tried, and it is Queued between
// attempts. An item that was accepted but never ran is Failed. One that
// returned [ErrSkip] in a stream has Succeeded. A loop accepts an item only
// when it starts it. Rejected counts the calls of a pool's Submit and
// TrySubmit, and of Do, that were not let in, for any reason.
type Stats struct {
	Limit, Running, Queued                int    // now
	Accepted, Rejected, Succeeded, Failed uint64 // so far; at rest Accepted == Succeeded + Failed
}

// An Observer receives events for metrics and logs. Pass it to [Observe].
// Either function may be nil. Both can hold up work, so they should be quick.
type Observer struct {
	// Done is called after each attempt, and calls may overlap. waited is the time
	// from the item's acceptance, or from the end of a retry's pause, to the start
	// of the attempt. In a loop it is measured from the start of the call. err is
	// nil for a success or a skip.
	Done func(waited, ran time.Duration, err error)

	// Resized is called after each change of the limit, in order and with no lock
	// held. It may run on a goroutine of its own. why is a short reason for people
	// to read, and its wording may change.
	Resized func(from, to int, why string)
}
