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
		"waiting for it takes " + span(startCost),
		"once a task takes " + span(breakEven),
		"under 2% to one of roughly " + span(computing),
		"senders, it saves " + span(switchCost),
		"A waiting goroutine takes " + memory(1),
	} {
		if !strings.Contains(string(page), phrase) {
			t.Errorf("docs/findings.md does not say %q: give costs.go and docs/diagnose-slow.md its figures", phrase)
		}
	}
}
