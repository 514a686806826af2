// Package progress tells the user how far a long measurement has come.
package progress

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	barSteps     = 1000
	lineInterval = 5 * time.Second
)

// A Meter shows progress as a bar on a terminal and as plain lines elsewhere.
// It draws only when called, so it takes no CPU from a running measurement.
// It is not safe for concurrent use.
type Meter struct {
	w        io.Writer
	bar      *progressbar.ProgressBar // nil unless w is a terminal
	start    time.Time
	lastLine time.Time
}

// New returns a Meter that writes to w, usually standard error.
func New(w io.Writer) *Meter {
	m := &Meter{w: w, start: time.Now()}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		m.bar = progressbar.NewOptions(barSteps,
			progressbar.OptionSetWriter(w),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
		)
	}
	return m
}

// Update says what is being done, in a few words, and how long the whole job
// should still take. Plain lines are written at most every few seconds.
func (m *Meter) Update(doing string, left time.Duration) {
	spent := time.Since(m.start)
	done := float64(spent) / float64(spent+max(left, time.Millisecond))
	status := fmt.Sprintf("%s, about %s left", doing, Approx(left))
	if m.bar != nil {
		m.bar.Describe(status)
		_ = m.bar.Set(min(int(done*barSteps), barSteps-1)) // progress is not worth failing for
		return
	}
	if time.Since(m.lastLine) >= lineInterval {
		m.lastLine = time.Now()
		fmt.Fprintf(m.w, "%3.0f%% %s\n", 100*done, status)
	}
}

// Printf writes a line that stays, such as a warning.
func (m *Meter) Printf(format string, args ...any) {
	m.Clear()
	fmt.Fprintf(m.w, format+"\n", args...)
}

// Clear takes the bar off the terminal, until the next Update.
func (m *Meter) Clear() {
	if m.bar != nil {
		_ = m.bar.Clear() // as in Update
	}
}

// Approx writes a duration as roughly as an estimate deserves.
func Approx(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%.0f s", max(d.Seconds(), 1))
	case d < 100*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.1f h", d.Hours())
	}
}
