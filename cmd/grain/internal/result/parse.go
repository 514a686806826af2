package result

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/grain/grain/cmd/grain/internal/secret"
)

// maxWarnings is how many skipped lines are listed one by one.
const maxWarnings = 10

// A line is a cleaned line of input.
type line struct {
	text     string
	number   int
	indented bool // as far as the later lines of a test's log message
	last     bool // nothing follows it
	unended  bool // not even a line ending
}

// A stream is the output of one test binary. Those of go test -json interleave.
type stream struct {
	pkg     string
	partial strings.Builder // JSON output that still lacks its line ending
	waiting announced
	verbose bool     // go test -v, which prints a name once for all its samples
	held    []Config // lines that are configuration unless a running benchmark printed them
	running bool     // between go test's first line and its PASS
	sampled bool     // the run has had a sample
	printed []string // the keys that were set after that
	failed  bool     // a failure of this run has been told
}

// A parser builds a Set from lines.
type parser struct {
	set       *Set
	results   resultParser
	streams   map[string]*stream // by JSON package; "" is plain text
	order     []*stream
	config    configuration // in force, without the package
	fromGrain bool
	inHead    bool // between grain-format and the first sample
	lastEvent int  // the line of the latest JSON event
	round     int
	previous  []Value // the latest sample
	skipped   int     // warnings, listed or not
	warned    map[string]bool
}

func newParser() *parser {
	return &parser{set: &Set{}, streams: map[string]*stream{}, warned: map[string]bool{}}
}

func (p *parser) stream(pkg string) *stream {
	if p.streams[pkg] == nil {
		p.streams[pkg] = &stream{pkg: pkg}
		p.order = append(p.order, p.streams[pkg])
	}
	return p.streams[pkg]
}

func (p *parser) warnf(number int, format string, args ...any) {
	if p.skipped++; p.skipped <= maxWarnings {
		p.set.Warnings = append(p.set.Warnings, fmt.Sprintf("line %d: ", number)+fmt.Sprintf(format, args...))
	}
}

// warnOnce is for a fault that one line shows as well as many.
func (p *parser) warnOnce(number int, text string) {
	if !p.warned[text] {
		p.warned[text] = true
		p.warnf(number, "%s", text)
	}
}

func (p *parser) warnCut(number int) {
	p.warnf(number, "the last line is cut short and was skipped")
	p.set.Unfinished = cmp.Or(p.set.Unfinished, "its last line is cut short")
}

// feed takes a line of the file, which may be an event of go test -json.
func (p *parser) feed(l line) error {
	if !p.fromGrain && !l.unended && strings.ContainsRune(l.text, utf8.RuneError) {
		p.warnOnce(l.number, "some bytes are not UTF-8 and were replaced; if they are in names, save the file as UTF-8")
	}
	if !strings.HasPrefix(l.text, "{") {
		return p.parse(p.stream(""), l)
	}
	var event struct{ Action, Package, Test, Output string }
	if err := json.Unmarshal([]byte(l.text), &event); err != nil || event.Action == "" {
		if err != nil && l.last {
			p.warnCut(l.number)
			return nil
		}
		if err != nil && strings.Contains(l.text, `"Action"`) {
			p.warnf(l.number, "this event is not valid JSON and was skipped")
			return nil
		}
		return p.parse(p.stream(""), l)
	}
	s := p.stream(event.Package)
	for part := range strings.Lines(event.Output) {
		s.partial.WriteString(part)
		if s.partial.Len() > MaxLineSize {
			return fmt.Errorf("the output at line %d is longer than the limit of %d MiB a line", l.number, MaxLineSize>>20)
		}
		if strings.HasSuffix(part, "\n") {
			if err := p.flush(s, line{number: l.number}); err != nil {
				return err
			}
		}
	}
	if event.Action == "fail" && !s.failed && event.Test == "" {
		p.fail(s, l.number, cmp.Or(shorten(event.Package), "the run")+" failed")
	}
	p.lastEvent = l.number
	return nil
}

// flush parses the JSON output that s has gathered, as the text of l.
func (p *parser) flush(s *stream, l line) error {
	l.clean(s.partial.String())
	s.partial.Reset()
	return p.parse(s, l)
}

// parse takes a line of benchmark output.
func (p *parser) parse(s *stream, l line) error {
	if l.text == "" || p.fromGrain && p.marker(l) || p.outcome(s, l) || p.sample(s, l) {
		return nil
	}
	if strings.HasPrefix(l.text, "Unit") {
		p.unitMetadata(l)
		return nil
	}
	return p.configLine(s, l)
}

// marker reads grain's own Round and Note lines.
func (p *parser) marker(l line) bool {
	fields := strings.Fields(l.text)
	switch fields[0] {
	case "Round":
		if round, err := strconv.Atoi(fields[len(fields)-1]); err == nil && len(fields) == 2 {
			p.round, p.inHead = round, false
		}
	case "Note":
		var n Note
		if _, err := fmt.Sscanf(l.text, "Note %s %q %q", &n.Kind, &n.Name, &n.Text); err == nil {
			n.Text = secret.Text(n.Text)
			p.set.Notes = append(p.set.Notes, n)
		} else if l.last {
			p.warnCut(l.number)
		} else {
			p.warnf(l.number, "this note is malformed and was skipped")
		}
	default:
		return false
	}
	return true
}

func (p *parser) finish() (*Set, error) {
	for _, s := range p.order {
		if err := p.flush(s, line{number: p.lastEvent, last: true, unended: true}); err != nil {
			return nil, err
		}
		p.abandon(s)
		p.checkEnded(s)
	}
	if more := p.skipped - maxWarnings; more > 0 {
		p.set.Warnings = append(p.set.Warnings, fmt.Sprintf("and %d more lines like those", more))
	}
	if p.fromGrain {
		p.set.Kind = Kind(p.set.Value(kindKey))
	}
	p.set.Warnings = slices.Concat(p.set.failureWarnings(), p.set.Warnings)
	p.set.readWarnings = len(p.set.Warnings)
	p.set.settle()
	switch {
	case len(p.set.Series) > 0 || p.set.Kind == Lab || p.set.Kind == Tune:
		return p.set, nil
	case len(p.set.Warnings) > 0:
		return nil, fmt.Errorf("it has %w (%s)", ErrNoResults, p.set.Warnings[0])
	}
	return nil, fmt.Errorf(`it has %w: lines such as "BenchmarkSort-8 1000 1250 ns/op", which go test -bench . prints`, ErrNoResults)
}

// shorten keeps quoted input from flooding a message, or giving away a secret.
func shorten(s string) string { return ansi.Truncate(secret.Text(s), 80, "…") }
