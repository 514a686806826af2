// Package tune finds how much concurrency suits the user's own function or
// HTTP service.
//
// It has two halves that meet only in the results file. A [Subject] measures
// and writes samples; [Document] reads samples, whoever wrote them, and gives
// the advice.
package tune

import (
	"context"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// A Subject is something that is ready to be measured: a [Package] or a
// [Service].
type Subject interface {
	// Config returns the results file's configuration, given the machine's.
	Config(machine []result.Config) []result.Config
	// Measure writes samples as it takes them, so they outlast an error or the
	// end of ctx.
	Measure(ctx context.Context, w *result.Writer, meter *progress.Meter) error
	Close() error
}

// The kinds of note in a results file.
const (
	NoteWarning = "warning" // a reason to distrust the whole run
	noteFailed  = "failed"  // why a benchmark could not be measured
	noteErrors  = "errors"  // what went wrong with the requests of a step
)
