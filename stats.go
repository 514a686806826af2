package grain

import "time"

// Stats is a snapshot of a call, a [Pool] or a [Limiter].
//
// A loop accepts an item when it starts it, and so queues none. An accepted
// item that never ran is Failed, and one that [ErrSkip] dropped has Succeeded.
// An item counts once however often it is tried, and is Queued between attempts.
// Rejected counts the calls of Submit, TrySubmit and Do that were not let in,
// for whatever reason.
type Stats struct {
	Limit, Running, Queued                int    // now
	Accepted, Rejected, Succeeded, Failed uint64 // so far; at rest Accepted == Succeeded + Failed
}

// An Observer hears of what happens, for metrics and logs; see [Observe]. Either
// function may be nil. Both hold up work, so they should be quick.
type Observer struct {
	// Done follows each attempt, and calls may overlap. waited runs to the start
	// from the item's acceptance (in a loop, from the call) or from the end of a
	// retry's pause. err is nil for a success or a skip.
	Done func(waited, ran time.Duration, err error)

	// Resized follows each change of the limit, in order and with no lock held.
	// why is a short reason for people, whose wording may change.
	Resized func(from, to int, why string)
}
