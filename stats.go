package grain

// Stats is a snapshot of a call, a [Pool] or a [Limiter].
//
// A loop accepts an item when it starts it, and so queues none. An accepted
// item that never ran is Failed, and one that [ErrSkip] dropped has Succeeded.
// Rejected counts the calls of Submit, TrySubmit and Do that were not let in,
// for whatever reason.
type Stats struct {
	Limit, Running, Queued                int    // now
	Accepted, Rejected, Succeeded, Failed uint64 // so far; at rest Accepted == Succeeded + Failed
}

func (s Stats) finished() uint64 { return s.Succeeded + s.Failed }
