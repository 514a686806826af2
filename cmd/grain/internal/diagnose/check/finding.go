package check

import (
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// A Finding is one fault, at the line that is its root.
type Finding struct {
	Kind string `json:"kind"`
	stack.Place
	Source  string    `json:"source,omitempty"` // the line itself
	Cost    float64   `json:"cost"`             // a share, from 0 to 1,
	CostOf  string    `json:"cost_of"`          // of TheRun or of Memory
	Summary string    `json:"summary"`          // the evidence
	Advice  string    `json:"advice"`
	Code    string    `json:"code"` // Go to write
	Related []Related `json:"related"`
	Fix     *Fix      `json:"fix,omitempty"`

	// Goroutines is how many a hang or a leak has caught, with those behind its root.
	Goroutines int `json:"goroutines,omitempty"`
	// Knot is who waits for whom, if they are stuck.
	Knot *waitfor.Knot `json:"-"`

	// Doubt says what would decide whether this is a fault. A Finding that has
	// one is only a suspect.
	Doubt string `json:"doubt,omitempty"`

	hang  bool
	stops bool // it is a hang that keeps others from their work
}

// Suspect reports whether the evidence cannot decide if this is a fault.
func (f Finding) Suspect() bool { return f.Doubt != "" }

// A Related is another line that has a part in a fault.
type Related struct {
	stack.Place
	Message string `json:"message"` // a sentence
}

// A Fix is a mechanical remedy.
type Fix struct {
	Message  string `json:"message"` // what it does, as in "Unlock s.mu before the return"
	Edits    []Edit `json:"-"`
	Verified bool   `json:"verified"`          // grain has run the program with it, and the fault is gone
	Outcome  string `json:"outcome,omitempty"` // a sentence on how trying it went
}

// An Edit replaces the bytes from Start to End of a file on this machine. It
// keeps the file as gofmt has it, and needs no new import.
type Edit struct {
	File       string
	Start, End int
	Text       string
}
