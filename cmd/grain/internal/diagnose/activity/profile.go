package activity

import (
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Profile is a mutex or a block profile. A mutex profile has the stacks that
// unlocked while others waited, and a block profile has the stacks that waited.
type Profile struct {
	Samples []Sample
	// Duration is 0 unless the profile says how long it was taken for. Only one
	// that net/http/pprof was asked for with "seconds" does.
	Duration time.Duration
}

// A Sample is the waits that one stack made or caused.
type Sample struct {
	Stack *stack.Summary
	Tally
}
