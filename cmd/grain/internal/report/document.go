// Package report renders a Document for the terminal, as JSON, as Markdown and
// as one offline HTML page. It knows nothing of experiments: the lab and tune
// describe what they found, and this package decides how it looks.
//
// Every string in a Document is plain text and is escaped where it is shown.
package report

import (
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// A Document is everything that a report says. Any part may be empty.
type Document struct {
	Title    string
	Subtitle string // a sentence on what was run
	Facts    []Fact // the machine and the settings
	Warnings []string
	Advice   []Advice
	Suspects []Advice // what may or may not need doing
	Claims   []Claim
	Sections []Section
	Method   []string // paragraphs on the run as a whole
	Sources  []Source

	// AdviceTitle heads the advice, if that is not about the machine.
	AdviceTitle string
	// Unsampled says that no figure is a median of samples, so the page need not explain those.
	Unsampled bool
	// Brief keeps the terminal to the advice and a sentence for each claim.
	Brief bool

	// Set gives the JSON its "results", and the report the reader's warnings.
	Set *result.Set
	// Tunings is the JSON's "advice".
	Tunings []Tuning

	comparisons []comparison // the JSON's "comparisons"; see Compare
	geomeans    []geomean    // the JSON's "geomeans"; see Benchmarks
}

// A Fact is one line about the machine or the run.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// An Advice is one thing to do on this machine.
type Advice struct {
	Topic  string `json:"topic"`            // "Memory per goroutine"
	Figure string `json:"figure,omitempty"` // the headline, short: "2.77 kB"
	Text   string `json:"text"`             // a sentence or two
	Code   string `json:"code,omitempty"`   // Go to write

	Notes []string `json:"notes,omitempty"` // a list, to follow the text
}

// A Tuning is the worker count advised for one sweep or URL; 1 means serial.
type Tuning struct {
	Name    string `json:"name"`
	Workers int    `json:"workers"`
}

// A Claim is a published statement and its verdict.
type Claim struct {
	ID         string          `json:"id"`
	Experiment string          `json:"experiment"`          // the ID of its Section
	Statement  string          `json:"statement,omitempty"` // the claim in plain words
	Source     string          `json:"source,omitempty"`    // the Key of a Source
	Rule       string          `json:"rule"`                // when it holds
	Verdict    verdict.Verdict `json:"verdict"`
	Reason     string          `json:"reason"`           // the measured figure, or why there is none
	Figure     string          `json:"figure,omitempty"` // the gist of Reason, to follow Statement
}

// A Source is a publication that the report credits.
type Source struct {
	Key     string // "A"
	Title   string // with its author or site, and its year
	Details string // what its figures were measured on, and where its code is
}

// A Section is one experiment or sweep. The terminal shows its question, tables
// and notes; the page also shows its claims, plots and method.
type Section struct {
	ID       string // "spawn"
	Title    string
	Question string
	Plots    []Plot
	Graphs   []Graph
	Tables   []Table
	Notes    []string // what the figures show; cases that were skipped or failed
	Method   []string // paragraphs
	PageOnly bool     // the terminal leaves it out
}

// A Table has a heading for each column. The first column names the row.
type Table struct {
	Title   string
	Columns []string
	Rows    []Row
}

// A Row is one line of a Table.
type Row struct {
	Cells     []Cell
	Highlight bool // grain's own row, or the advised one
}

// A Cell is made by Text, Number or Measured.
type Cell struct {
	Text    string
	Detail  string // shown fainter, after Text: "±3%"
	Numeric bool   // aligned to the right
}

// A PlotKind is the form of a Plot.
type PlotKind int

const (
	// Bars draws a horizontal bar for each Point.Label. Y is the axis of
	// values and X is unused. Points of different series that share a label are
	// drawn together.
	Bars PlotKind = iota
	// Lines draws Point.Y against Point.X.
	Lines
)

// A Plot is one figure. Points without a known value are left out, and so is a
// plot without points.
type Plot struct {
	Kind    PlotKind
	Title   string
	Caption string
	X, Y    Axis
	Series  []Series
	Marks   []Mark
}

// An Axis says what is measured along it.
type Axis struct {
	Label string // "time per task", without the unit
	Unit  string // as for Format
	Log   bool
}

// A Style says where the figures of a Series come from.
type Style int

// The styles. A Published or Fitted series takes the colour of the Ours series
// of the same Name, if there is one.
const (
	Ours      Style = iota // measured in this run
	Published              // an article's figures: hollow marks
	Fitted                 // a model's curve: dashed, without marks
)

// A Series is one line, or one colour of bars.
type Series struct {
	Name   string
	Style  Style
	Points []Point
}

// A Point is one value. Use result.Summary{Median: v} for one with no interval.
type Point struct {
	Label     string  // for Bars
	X         float64 // for Lines
	Y         result.Summary
	Highlight bool // for Bars: grain's own bar, or the advised one
}

// A Mark is a labelled reference line, such as a threshold or a knee.
type Mark struct {
	Label string
	Value float64
	OnX   bool // at X = Value rather than Y = Value
}
