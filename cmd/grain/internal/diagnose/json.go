package diagnose

import (
	"encoding/json"
	"io"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/finding"
)

type jsonDiagnosis struct {
	Subject  string            `json:"subject"`
	Trace    string            `json:"trace,omitempty"`
	Duration time.Duration     `json:"duration_ns"`
	Procs    int               `json:"gomaxprocs"`
	Exit     *capture.Exit     `json:"exit,omitempty"`
	Warnings []string          `json:"warnings"`
	Findings []finding.Finding `json:"findings"`
	Sites    []jsonSite        `json:"sites"`
}

type jsonSite struct {
	activity.Place
	Started  int                      `json:"started"`
	Older    int                      `json:"older"`
	Peak     int                      `json:"peak"`
	Running  time.Duration            `json:"running_ns"`
	Runnable time.Duration            `json:"runnable_ns"`
	Blocked  map[string]time.Duration `json:"blocked_ns"`
}

func (d *Diagnosis) writeJSON(w io.Writer) error {
	out := jsonDiagnosis{d.Subject, d.Trace, d.activity.Duration, d.activity.Procs, d.Exit, d.warnings(), d.Findings, []jsonSite{}}
	for _, s := range d.sites() {
		out.Sites = append(out.Sites, jsonSite{s.Place, s.Started, s.Old, s.Peak, s.Running, s.Runnable, blockedOn(&s.Times)})
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(out)
}
