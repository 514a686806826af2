package result

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// maxWarnings is how many skipped lines are listed one by one.
const maxWarnings = 10

// plainKeys are the configuration keys read from output that grain did not
// write. By the format any "word: text" line is configuration, but in a log
// most are not, and some are secrets that have no place in a shared report.
var plainKeys = []string{"goos", "goarch", pkgKey, "cpu", "commit", "branch", "toolchain"}

// A line is a cleaned line of input.
type line struct {
	text    string
	number  int
	last    bool // nothing follows it
	unended bool // not even a line ending
}

// A stream is the output of one test binary. Those of go test -json interleave.
type stream struct {
	pkg     string
	partial strings.Builder // JSON output that still lacks its line ending
	waiting announced
}

// A parser builds a Set from lines.
type parser struct {
	set       *Set
	results   resultParser
	streams   map[string]*stream // by JSON package; "" is plain text
	order     []*stream
	config    map[string]string // the latest value of each key
	inHead    bool              // between grain-format and the first sample
	lastEvent int               // the line of the latest JSON event
	round     int
	previous  []Value // the latest sample
	skipped   int     // warnings, listed or not
}

func newParser() *parser {
	return &parser{set: &Set{}, streams: map[string]*stream{}, config: map[string]string{}}
}

func (p *parser) stream(pkg string) *stream {
	if p.streams[pkg] == nil {
		p.streams[pkg] = &stream{pkg: pkg}
		p.order = append(p.order, p.streams[pkg])
	}
	return p.streams[pkg]
}

func (p *parser) fromGrain() bool { return p.config[formatKey] != "" }

func (p *parser) warnf(number int, format string, args ...any) {
	if p.skipped++; p.skipped <= maxWarnings {
		p.set.Warnings = append(p.set.Warnings, fmt.Sprintf("line %d: ", number)+fmt.Sprintf(format, args...))
	}
}

func (p *parser) warnCut(number int) { p.warnf(number, "the last line is cut short and was skipped") }

// feed takes a line of the file, which may be an event of go test -json.
func (p *parser) feed(l line) error {
	if !strings.HasPrefix(l.text, "{") {
		return p.parse(p.stream(""), l)
	}
	var event struct{ Action, Package, Output string }
	if err := json.Unmarshal([]byte(l.text), &event); err != nil || event.Action == "" {
		if err != nil && l.last {
			p.warnCut(l.number)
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
	p.lastEvent = l.number
	return nil
}

// flush parses the JSON output that s has gathered, as the text of l.
func (p *parser) flush(s *stream, l line) error {
	l.text = clean(s.partial.String())
	s.partial.Reset()
	return p.parse(s, l)
}

// parse takes a line of benchmark output.
func (p *parser) parse(s *stream, l line) error {
	if l.text == "" || p.sample(s, l) || p.fromGrain() && p.marker(l) {
		return nil
	}
	if name, ok := strings.CutPrefix(l.text, "--- FAIL: "+namePrefix); ok {
		name, _, _ = strings.Cut(name, " ")
		p.warnf(l.number, "%s%s failed", namePrefix, shorten(name))
		s.waiting = announced{}
		return nil
	}
	key, value, ok := strings.Cut(strings.ReplaceAll(l.text, "\t", " "), ": ")
	if !ok {
		return nil
	}
	if strings.HasSuffix(key, "goos") { // the first line of go test, so it follows what a benchmark printed
		key = "goos"
	}
	return p.configure(s, l.number, key, strings.Join(strings.Fields(value), " "))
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

func (p *parser) configure(s *stream, number int, key, value string) error {
	if key == formatKey {
		switch format, err := strconv.Atoi(value); {
		case err != nil || format < 1:
			return fmt.Errorf("line %d: %s is %q, which is not a version number", number, formatKey, shorten(value))
		case format > Format:
			return fmt.Errorf("it has %s %d, from a newer grain, and this one reads up to %d: upgrade grain", formatKey, format, Format)
		case p.fromGrain():
			p.warnf(number, "a second run starts here and its samples are pooled with the first; to compare runs, give each its own file")
		default:
			p.set.Config, p.inHead = nil, true // what came before was another program's
			clear(p.config)
		}
	}
	if wanted := p.inHead && validKey(key) || !p.fromGrain() && slices.Contains(plainKeys, key); !wanted {
		return nil
	}
	switch old, seen := p.config[key]; {
	case !seen:
		p.set.Config = append(p.set.Config, Config{key, value})
	case old != value && key != pkgKey && !p.inHead:
		p.warnf(number, "%s changes from %q to %q and samples of one name are pooled; to compare them, give each its own file",
			key, shorten(old), shorten(value))
	}
	p.config[key] = value
	if key == pkgKey {
		p.abandon(s)
		s.pkg = value
	}
	return nil
}

func (p *parser) finish() (*Set, error) {
	for _, s := range p.order {
		if err := p.flush(s, line{number: p.lastEvent, last: true, unended: true}); err != nil {
			return nil, err
		}
		p.abandon(s)
	}
	if more := p.skipped - maxWarnings; more > 0 {
		p.set.Warnings = append(p.set.Warnings, fmt.Sprintf("and %d more lines like those", more))
	}
	if p.fromGrain() {
		p.set.Kind = Kind(p.config[kindKey])
	}
	switch {
	case len(p.set.Series) > 0 || p.set.Kind == Lab || p.set.Kind == Tune:
		return p.set, nil
	case len(p.set.Warnings) > 0:
		return nil, fmt.Errorf("it has %w (%s)", ErrNoResults, p.set.Warnings[0])
	}
	return nil, fmt.Errorf(`it has %w: lines such as "BenchmarkSort-8 1000 1250 ns/op", which go test -bench . prints`, ErrNoResults)
}

// shorten keeps quoted input from flooding a message.
func shorten(s string) string { return ansi.Truncate(s, 80, "…") }
