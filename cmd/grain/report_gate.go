package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// A percentFlag takes "5" or "5%".
type percentFlag struct {
	percent float64
	given   bool
}

func (*percentFlag) Type() string { return "percent" }

func (f *percentFlag) String() string { return strconv.FormatFloat(f.percent, 'f', -1, 64) }

func (f *percentFlag) Set(text string) error {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) {
		return errors.New("want a percentage of 0 or more, such as 5")
	}
	*f = percentFlag{percent, true}
	return nil
}

// gate applies --fail-over, and adds to the document's warnings what it could
// not judge. Input from a run that failed never passes: the benchmark that
// crashed has no figures to be worse.
func gate(doc *report.Document, judged []*result.Set, percent float64) error {
	worse, unjudged := doc.Regressions(percent)
	for _, text := range unjudged {
		doc.Warnings = append(doc.Warnings, "not judged by --fail-over, "+text)
	}
	if len(worse) > 0 {
		return gateError{fmt.Errorf("significantly worse by more than %v%%:\n  %s", percent, strings.Join(worse, "\n  "))}
	}
	for _, set := range judged {
		if len(set.Failures) > 0 {
			return fmt.Errorf("--fail-over cannot pass a run that failed: %s, %s", set.Source, set.Failures[0])
		}
	}
	return nil
}
