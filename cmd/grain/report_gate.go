package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/report"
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

// tellGate writes what the gate left out to standard error, since standard
// output often goes to a file, and returns the error that sets the exit code.
func tellGate(gate report.Gate, stderr io.Writer) error {
	for _, caveat := range gate.Caveats {
		fmt.Fprintln(stderr, "grain:", caveat)
	}
	var errs []error
	if len(gate.Worse) > 0 {
		errs = append(errs, gateError{fmt.Errorf("significantly worse by more than %v%%:\n  %s", gate.Percent, strings.Join(gate.Worse, "\n  "))})
	}
	for _, obstacle := range gate.Obstacles {
		errs = append(errs, errors.New("--fail-over cannot pass "+obstacle))
	}
	return errors.Join(errs...)
}
