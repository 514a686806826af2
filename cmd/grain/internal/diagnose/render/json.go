package render

import (
	"encoding/json"
	"io"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

type jsonDiagnosis struct {
	Subject   string          `json:"subject"`
	Verdict   string          `json:"verdict"`
	Trace     string          `json:"trace,omitempty"`
	Duration  time.Duration   `json:"duration_ns"`
	Procs     int             `json:"gomaxprocs"`
	Exit      *capture.Exit   `json:"exit,omitempty"`
	Warnings  []string        `json:"warnings"`
	Checked   []string        `json:"checked"`
	Unchecked []string        `json:"unchecked"`
	Notes     []string        `json:"notes"`
	Findings  []check.Finding `json:"findings"`
	Suspects  []check.Finding `json:"suspects"`
	Ignored   []check.Finding `json:"ignored"`
	Sites     []jsonSite      `json:"sites"`
	Buckets   []jsonBucket    `json:"buckets"`
}

type jsonBucket struct {
	stack.Place
	Count   int    `json:"count"`
	State   string `json:"state"`
	Minutes int    `json:"minutes"`
	Stuck   bool   `json:"stuck"`
}

type jsonSite struct {
	stack.Place
	Started  int                      `json:"started"`
	Older    int                      `json:"older"`
	Peak     int                      `json:"peak"`
	Running  time.Duration            `json:"running_ns"`
	Runnable time.Duration            `json:"runnable_ns"`
	Blocked  map[string]time.Duration `json:"blocked_ns"`
}

func writeJSON(d *diagnose.Diagnosis, w io.Writer) error {
	out := jsonDiagnosis{
		Subject: d.Subject, Verdict: d.Verdict(), Warnings: d.Warnings(), Checked: d.Checked(), Unchecked: d.Unchecked(), Notes: append([]string{}, d.Notes...),
		Findings: d.Findings, Suspects: d.Suspects, Ignored: append([]check.Finding{}, d.Ignored...), Sites: []jsonSite{}, Buckets: []jsonBucket{},
	}
	if len(d.Runs) == 1 {
		out.Trace, out.Exit = d.Runs[0].Trace, d.Runs[0].Exit
	}
	for _, run := range d.Runs {
		if a := run.Activity; a != nil {
			out.Duration, out.Procs = out.Duration+a.Duration, max(out.Procs, a.Procs)
			for _, s := range sites(run) {
				out.Sites = append(out.Sites, jsonSite{s.Place, s.Started, s.Old, s.Peak, s.Running, s.Runnable, blockedOn(&s.Times)})
			}
		}
		for _, n := range buckets(run) {
			out.Buckets = append(out.Buckets, jsonBucket{shownAt(run, n), n.Count, stateOf(n), n.Minutes, stuck(run, n)})
		}
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(out)
}
