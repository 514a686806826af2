package check

import (
	"os"
	"strings"
	"testing"
)

func TestCostsAreThoseOfTheFindings(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, phrase := range []string{
		"What does a goroutine cost? | " + span(startCost),
		"to deserve one? | " + span(breakEven),
		"under 2% at roughly " + span(computing),
		"buffer save? | " + span(switchCost),
		"does one take? | " + memory(1),
	} {
		if !strings.Contains(string(page), phrase) {
			t.Errorf("docs/findings.md does not say %q: give costs.go and docs/diagnose-slow.md its figures", phrase)
		}
	}
}
