package diagnose

import (
	"context"
	"io"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// TraceFile is the name of the trace in an output folder.
const TraceFile = "trace.out"

// read adds to the evidence a trace of size bytes, or of unknown length if size
// is 0. When ctx ends, it keeps the part that it has read.
func (run *Run) read(ctx context.Context, r io.Reader, name string, size int64, meter *progress.Meter) (err error) {
	defer meter.Clear()
	now := time.Now()
	run.Activity, err = activity.Read(ctx, &metered{r: r, size: size, meter: meter, start: now, shown: now}, name)
	return err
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
