// Package diagnose says what is wrong with the goroutines of a program: a trace
// goes in, and findings come out.
//
// Data flows one way. Package capture gets a trace, activity sums it up, finding
// judges the sums, and this package puts them into a report.
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/finding"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// TraceFile is the name of the trace in an output folder.
const TraceFile = "trace.out"

// A Diagnosis is what one trace shows.
type Diagnosis struct {
	Subject  string        // what was traced
	Trace    string        // the file that keeps the trace, if one does
	Exit     *capture.Exit // of the program, if grain ran it
	Findings []finding.Finding

	activity *activity.Activity
}

// read diagnoses a trace of size bytes, or of unknown length if size is 0. When
// ctx ends, it diagnoses the part that it has read.
func read(ctx context.Context, r io.Reader, name string, size int64, meter *progress.Meter) (*Diagnosis, error) {
	defer meter.Clear()
	now := time.Now()
	a, err := activity.Read(ctx, &metered{r: r, size: size, meter: meter, start: now, shown: now}, name)
	if err != nil {
		return nil, err
	}
	return &Diagnosis{Subject: name, Findings: finding.All(a, finding.MinCost), activity: a}, nil
}

// Empty reports whether no part of the trace could be read, so that the lack of
// findings says nothing.
func (d *Diagnosis) Empty() bool { return d.activity.Duration == 0 }

func (d *Diagnosis) warnings() []string {
	warnings := []string{}
	a := d.activity
	switch {
	case errors.Is(a.Incomplete, context.Canceled):
		warnings = append(warnings, fmt.Sprintf("reading was interrupted, so this rests on the first %s of the trace", span(a.Duration)))
	case d.Empty():
		warnings = append(warnings, "the trace is cut short or damaged within its first part, so none of it can be read: Go writes the stacks about once a second, and when tracing stops")
	case a.Incomplete != nil:
		warnings = append(warnings, fmt.Sprintf("the trace is cut short or damaged (%v), so this rests on its first %s", a.Incomplete, span(a.Duration)))
	}
	if d.Exit != nil && d.Exit.Failed() {
		warnings = append(warnings, "the program failed ("+d.Exit.Status+"), so this may not show all of its work")
	}
	return warnings
}

// A metered reader shows progress, once reading has taken long enough to need it.
type metered struct {
	r            io.Reader
	read, size   int64
	meter        *progress.Meter
	start, shown time.Time
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	doing := "reading the trace, " + report.Format(float64(m.read), "B")
	switch quiet := time.Since(m.shown); {
	case m.size > m.read && m.read > 0 && quiet > time.Second/2:
		m.meter.Update(doing, time.Duration(float64(time.Since(m.start))*float64(m.size-m.read)/float64(m.read)))
		m.shown = time.Now()
	case m.size == 0 && quiet > 5*time.Second:
		m.meter.Printf("%s", doing)
		m.shown = time.Now()
	}
	return n, err
}
