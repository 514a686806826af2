package render

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// sites returns them by their run time, the longest first.
func sites(run *diagnose.Run) []*activity.Site {
	return slices.SortedStableFunc(slices.Values(run.Activity.Sites), func(a, b *activity.Site) int { return cmp.Compare(b.Running, a.Running) })
}

// decoration is the package and receiver before a function's own name, and the
// closures after it. The table has no room for them.
var decoration = regexp.MustCompile(`^[^.]*\.(\(.*?\)\.)?|[.[-].*`)

func siteTable(sites []*activity.Site) report.Table {
	t := report.Table{Columns: []string{"place", "started", "peak alive", "running", "runnable", "blocked", "mostly on"}}
	for _, s := range sites {
		name := named(s.Place)
		if s.Old > 0 {
			name += fmt.Sprintf(" (%s older)", report.Format(float64(s.Old), ""))
		}
		t.Rows = append(t.Rows, report.Row{Cells: []report.Cell{
			report.Text(name),
			report.Number(float64(s.Started), ""),
			report.Number(float64(s.Peak), ""),
			report.Number(float64(s.Running), "ns"),
			report.Number(float64(s.Runnable), "ns"),
			report.Number(float64(s.BlockedTotal()+s.Syscall), "ns"),
			report.Text(mostlyOn(&s.Times)),
		}})
	}
	return t
}

// blockedOn returns the time blocked on each thing that took any.
func blockedOn(t *activity.Times) map[string]time.Duration {
	times := map[string]time.Duration{"system call": t.Syscall}
	for op, d := range t.Blocked {
		times[stack.Op(op).String()] = d
	}
	maps.DeleteFunc(times, func(_ string, d time.Duration) bool { return d == 0 })
	return times
}

// mostlyOn names what takes a quarter or more of the time blocked.
func mostlyOn(t *activity.Times) string {
	times := blockedOn(t)
	maps.DeleteFunc(times, func(_ string, d time.Duration) bool { return 4*d < t.BlockedTotal()+t.Syscall })
	return strings.Join(slices.SortedFunc(maps.Keys(times), func(a, b string) int { return cmp.Or(cmp.Compare(times[b], times[a]), cmp.Compare(a, b)) }), ", ")
}

func notes(a *activity.Activity) []string {
	switch {
	case len(a.Sites) == 0:
		return []string{"The trace shows none but the main goroutine and those of the standard library."}
	case slices.ContainsFunc(a.Sites, func(s *activity.Site) bool { return s.Old > 0 }):
		return []string{"Goroutines that are older than the trace are placed by the stack that they show."}
	}
	return nil
}

func plots(a *activity.Activity) []report.Plot {
	alive, busy := report.Series{Name: "goroutines"}, report.Series{Name: "procs"}
	for _, m := range a.Timeline {
		x := float64(m.Start + m.Length/2)
		alive.Points = append(alive.Points, report.Point{X: x, Y: result.Summary{Median: float64(m.Alive)}})
		busy.Points = append(busy.Points, report.Point{X: x, Y: result.Summary{Median: float64(m.Busy) / float64(m.Length)}})
	}
	x := report.Axis{Label: "time", Unit: "ns"}
	return []report.Plot{{
		Kind: report.Lines, Title: "Goroutines alive", Caption: "The most in each step, without the runtime's own.",
		X: x, Y: report.Axis{Label: "goroutines"}, Series: []report.Series{alive},
	}, {
		Kind: report.Lines, Title: "Procs in use", Caption: "The mean in each step, with the collector's work.",
		X: x, Y: report.Axis{Label: "procs"}, Series: []report.Series{busy},
		Marks: []report.Mark{{Label: "GOMAXPROCS", Value: float64(a.Procs)}},
	}}
}
