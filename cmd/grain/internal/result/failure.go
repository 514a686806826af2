package result

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// What go test and the runtime print when a run goes wrong. A crash or a failed
// benchmark may follow the name that was waiting for its figures.
var (
	crashLine   = regexp.MustCompile(`^(?:Benchmark\S*\s+)?((?:panic|fatal error|SIG[A-Z]+): .*|signal: (?:kill|term|interrupt|abort|quit|segm|bus).*|\*\*\* Test killed.*|WARNING: DATA RACE)$`)
	failedTest  = regexp.MustCompile(`--- FAIL: (\S+)`)
	failedBuild = regexp.MustCompile(`^FAIL\s+(\S+)\s+\[(?:build|setup) failed\]`)
	passedRun   = regexp.MustCompile(`^PASS$|^ok\s+\S+\s+(?:[\d.]+s|\(cached\))`)
	failedRun   = regexp.MustCompile(`^FAIL(?:\s+(\S+)\s+[\d.]+s)?$|^exit status [1-9]`)
)

// outcome reads a line that tells how a test or a run ended, and reports whether
// it was one.
func (p *parser) outcome(s *stream, l line) bool {
	// The patterns are slow, and most lines are results.
	if strings.HasPrefix(l.text, namePrefix) && !strings.Contains(l.text, ": ") || quotation.MatchString(l.text) {
		return false
	}
	if m := crashLine.FindStringSubmatch(l.text); m != nil && !l.indented {
		p.fail(s, l.number, fmt.Sprintf("the run crashed (%s)", shorten(m[1])))
	} else if m := failedTest.FindStringSubmatch(l.text); m != nil {
		p.fail(s, l.number, shorten(m[1])+" failed")
	} else if m := failedBuild.FindStringSubmatch(l.text); m != nil {
		p.fail(s, l.number, shorten(m[1])+" failed to build")
	} else if m := failedRun.FindStringSubmatch(l.text); m != nil {
		if m[1] != "" && !s.failed {
			p.fail(s, l.number, shorten(m[1])+" failed")
		} else if len(p.set.Failures) == 0 {
			p.fail(s, l.number, "the run failed")
		}
		// In plain text, the next package follows in the same stream.
		s.failed = s.failed && (m[1] == "" || s != p.streams[""])
		p.endRun(s)
	} else if passedRun.MatchString(l.text) {
		p.endRun(s)
	} else {
		return false
	}
	return true
}

// checkEnded notes a run that is still going where the file ends or the next run starts.
func (p *parser) checkEnded(s *stream) {
	if s.running && p.set.Unfinished == "" {
		p.set.Unfinished = "the output of " + cmp.Or(shorten(s.pkg), "go test") + " stops without PASS or FAIL"
	}
}

func (p *parser) fail(s *stream, number int, what string) {
	s.failed = true
	if !p.warned[what] {
		p.warned[what] = true
		p.set.Failures = append(p.set.Failures, fmt.Sprintf("line %d: %s", number, what))
	}
}

func (s *Set) failureWarnings() []string {
	warnings := slices.Clone(s.Failures[:min(len(s.Failures), maxWarnings)])
	for i := range warnings {
		warnings[i] += ", so results may be missing"
	}
	if more := len(s.Failures) - maxWarnings; more > 0 {
		warnings = append(warnings, fmt.Sprintf("and %d more failures", more))
	}
	return warnings
}
