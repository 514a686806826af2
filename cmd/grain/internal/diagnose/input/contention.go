package input

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// maxContention is the size of the largest mutex or block profile, unpacked. It
// grows only with the distinct stacks, and a large one has a few megabytes.
const maxContention = 256 << 20

var (
	contentionHeader = regexp.MustCompile(`^\s*--- (mutex|contention):\s`)
	// Go starts a profile with its time, or with the type of its period or samples.
	protobufStart = regexp.MustCompile(`^(\x48|[\x0a\x5a]\x04\x08)`)

	cycleRate       = regexp.MustCompile(`^\s*cycles/second=(\d+)`)
	contentionTally = regexp.MustCompile(`^\s*(\d+) (\d+) @`)
	contentionFrame = regexp.MustCompile(`^\s*#\s+0x[0-9a-f]+\s+(.+)\+0x[0-9a-f]+\s+(.+):(\d+)\s*$`)
)

// Contention reads a mutex or a block profile, as text or in pprof's format. If r
// holds anything else, the profile is nil, and rest has all that r had.
func Contention(r io.Reader, name string) (_ *activity.Profile, rest io.Reader, err error) {
	var seen bytes.Buffer
	rest = io.MultiReader(&seen, r)
	plain := bufio.NewReader(io.TeeReader(r, &seen))
	if head, _ := plain.Peek(2); string(head) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(plain)
		if err != nil {
			return nil, rest, nil //nolint:nilerr // the next reader names the damage
		}
		plain = bufio.NewReader(unpacked)
	}
	head, _ := plain.Peek(64) // a shorter file is judged as it is
	decoder := unicode.BOMOverride(transform.Nop)
	text, _, _ := transform.Bytes(decoder, head)
	switch {
	case contentionHeader.Match(text):
		limited := &io.LimitedReader{R: transform.NewReader(plain, decoder), N: maxContention}
		p, err := contentionText(limited)
		if limited.N == 0 {
			err = fmt.Errorf("it has more than %d MB", maxContention>>20)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the profile in %s: %w", name, err)
		}
		return p, nil, nil
	case protobufStart.Match(head) && bytes.Contains(head, []byte("\x04\x08")):
		p, err := profile.Parse(io.LimitReader(plain, maxContention))
		if err == nil && len(p.SampleType) == 2 && p.SampleType[0].Type == "contentions" {
			return contentionProto(p), nil, nil
		}
	}
	return nil, rest, nil
}

func contentionProto(p *profile.Profile) *activity.Profile {
	out, summarizer := &activity.Profile{Duration: time.Duration(p.DurationNanos)}, stack.NewSummarizer()
	for _, sample := range p.Sample {
		var frames []stack.Place
		for _, location := range sample.Location {
			for _, line := range location.Line { // more than one where calls were inlined
				frames = append(frames, stack.Place{File: line.Function.Filename, Line: int(line.Line), Function: line.Function.Name})
			}
		}
		tally := activity.Tally{Count: int(sample.Value[0]), Time: time.Duration(sample.Value[1])}
		out.Samples = append(out.Samples, activity.Sample{Stack: summarizer.Sum(frames), Tally: tally})
	}
	return out
}

// contentionText reads what debug=1 gives. Package profile reads that too, but
// without the names of its functions.
func contentionText(r io.Reader) (*activity.Profile, error) {
	out, summarizer := new(activity.Profile), stack.NewSummarizer()
	var perSecond float64
	var stacks [][]stack.Place
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		if m := contentionFrame.FindStringSubmatch(lines.Text()); m != nil && len(stacks) > 0 {
			stacks[len(stacks)-1] = append(stacks[len(stacks)-1], stack.Place{Function: m[1], File: m[2], Line: int(digits(m[3]))})
		} else if m := contentionTally.FindStringSubmatch(lines.Text()); m != nil && perSecond > 0 {
			tally := activity.Tally{Count: int(digits(m[2])), Time: time.Duration(min(digits(m[1])/perSecond, 1e9) * float64(time.Second))}
			out.Samples, stacks = append(out.Samples, activity.Sample{Tally: tally}), append(stacks, nil)
		} else if m := cycleRate.FindStringSubmatch(lines.Text()); m != nil {
			perSecond = digits(m[1])
		}
	}
	if perSecond == 0 || lines.Err() != nil {
		return nil, cmp.Or(lines.Err(), fmt.Errorf("its header has no %q", "cycles/second"))
	}
	for i, frames := range stacks {
		out.Samples[i].Stack = summarizer.Sum(frames)
	}
	return out, nil
}

func digits(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64) // only the range can be wrong
	return min(n, 1<<62)
}
