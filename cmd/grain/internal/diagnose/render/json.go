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
	Subject  string          `json:"subject"`
	Trace    string          `json:"trace,omitempty"`
	Duration time.Duration   `json:"duration_ns"`
	Procs    int             `json:"gomaxprocs"`
	Exit     *capture.Exit   `json:"exit,omitempty"`
	Warnings []string        `json:"warnings"`
	Findings []check.Finding `json:"findings"`
	Suspects []check.Finding `json:"suspects"`
	Sites    []jsonSite      `json:"sites"`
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
	out := jsonDiagnosis{d.Subject, d.Runs[0].Trace, d.Runs[0].Activity.Duration, d.Runs[0].Activity.Procs, d.Runs[0].Exit, d.Warnings(), d.Findings, d.Suspects, []jsonSite{}}
	for _, s := range sites(d) {
		out.Sites = append(out.Sites, jsonSite{s.Place, s.Started, s.Old, s.Peak, s.Running, s.Runnable, blockedOn(&s.Times)})
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(out)
}
