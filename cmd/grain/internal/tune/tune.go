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

// A Subject is something that is ready to be measured: a sweep.Package or a
// service.Service.
type Subject interface {
	// Config returns the results file's configuration, given the machine's.
	Config(machine []result.Config) []result.Config
	// Warnings are reasons to distrust the run that are known before it starts.
	Warnings() []string
	// Measure writes samples as it takes them, so they outlast an error or the
	// end of ctx.
	Measure(ctx context.Context, w *result.Writer, meter *progress.Meter) error
	Close() error
}

// NoteWarning is the kind of note that gives a reason to distrust the whole run.
const NoteWarning = "warning"
