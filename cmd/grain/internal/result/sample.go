package result

import (
	"bufio"
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/grain/grain/cmd/grain/internal/secret"
)

const namePrefix = "Benchmark"

// maxFigure is far above any measurement, and low enough that no statistic
// overflows.
const maxFigure = 1e100

// Go's testing package prints a name and a tab, runs the benchmark, and then
// prints the figures. Whatever the benchmark prints lands before the name or
// between the two, on the same line or on others.
var (
	printedName    = regexp.MustCompile(`Benchmark\S* *\t`)
	printedFigures = regexp.MustCompile(`\d(?:\t|  )\s*\d[\d.]* ns/op`)
	// printedNumbers is a name and then, say, "3 100 items": a count has a tab after it.
	printedNumbers = regexp.MustCompile(`^\S+ *\t\d+ [^\t]*$`)
	anyFigures     = regexp.MustCompile(`\d\s+\d[\d.]* ns/op`)
	// quotation is what comes before a result that is logged or commented out.
	quotation = regexp.MustCompile(`^(?:#|//)|\.go:\d+: `)
	// startsRun tells a name that go test printed from a mention of one.
	startsRun = regexp.MustCompile(`^\S+(?:-\d+(?:\s|$)| *\t|  | \d)`)
)

// standardUnits are those that the testing package reports by itself.
var standardUnits = []string{"ns/op", "MB/s", "B/op", "allocs/op"}

// announced is a benchmark's name whose figures have yet to come.
type announced struct {
	name   string // with its prefix
	number int
	sure   bool // figures must follow; go test -v also prints names that have none
	// values are figures after the name, which stand unless go test's own follow.
	values []Value
}

// sample reads a line that has a benchmark's name, its figures or both, and
// reports whether it was one.
func (p *parser) sample(s *stream, l line) bool {
	text := l.text
	name, values := p.results.parse(text)
	if values == nil && !p.fromGrain {
		if found := printedName.FindAllStringIndex(text, -1); found != nil {
			if start := found[len(found)-1][0]; !quotation.MatchString(text[:start]) {
				text = text[start:]
				name, values = p.results.parse(text)
			}
		}
	}
	named := startsWithName(text)
	if perOp(values) || values != nil && named && !printedNumbers.MatchString(text) {
		if s.verbose && s.waiting.name == "" {
			s.held = nil // printed between two samples
		}
		p.abandon(s)
		p.record(s, l, name, values)
		return true
	}

	if named {
		if sure := startsRun.MatchString(text); sure || !s.waiting.sure {
			p.abandon(s)
			s.waiting = announced{strings.Fields(text)[0], l.number, sure, values}
			if s.waiting.name == text {
				s.verbose = true
			}
		}
	}
	if name, values := p.lateFigures(s, text); values != nil {
		s.waiting, s.held = announced{}, nil
		p.record(s, l, name, values)
		return true
	}
	if l.last && named && values != nil {
		s.waiting = announced{}
		p.record(s, l, name, values)
		return true
	}
	if l.last && (named || l.unended && (s.waiting.sure || strings.HasPrefix(namePrefix, text))) {
		s.waiting = announced{}
		p.warnCut(l.number)
		return true
	}
	if !named && strings.Contains(text, " ns/op") && anyFigures.MatchString(text) && !quotation.MatchString(text) {
		p.warnf(l.number, "these figures follow no benchmark's name and were skipped")
	}
	return named
}

// lateFigures returns the result that text completes, if it does.
func (p *parser) lateFigures(s *stream, text string) (string, []Value) {
	if s.waiting.name == "" || quotation.MatchString(text) {
		return "", nil
	}
	if name, values := p.results.parse(s.waiting.name + " " + text); perOp(values) {
		return name, values
	}
	if at := printedFigures.FindStringIndex(text); at != nil {
		return p.results.parse(s.waiting.name + " " + text[at[0]:])
	}
	return "", nil
}

// abandon gives up on the figures that s is waiting for. What came since the
// name was then not printed by the benchmark.
func (p *parser) abandon(s *stream) {
	switch w := s.waiting; {
	case w.values != nil:
		p.record(s, line{number: w.number}, strings.TrimPrefix(w.name, namePrefix), w.values)
	case w.sure:
		p.warnf(w.number, "%s has no readable figures and was skipped", shorten(w.name))
	}
	for _, c := range s.held {
		p.configure(s.waiting.number, c)
	}
	s.waiting, s.held = announced{}, nil
}

func (p *parser) record(s *stream, l line, name string, values []Value) {
	if l.last && p.cutShort(s, l, name, values) {
		p.warnCut(l.number)
		return
	}
	name = secret.Passwords(name)
	p.inHead, p.previous, s.sampled = false, values, true
	for _, v := range values {
		if math.Abs(v.Value) <= maxFigure {
			series := p.set.series(seriesKey{s.pkg, name, v.Unit}, p.config)
			series.add(p.round, v.Value)
			series.width = len(values)
		} else {
			p.warnf(l.number, "%v %s of %s is not a usable figure and was skipped", v.Value, shorten(v.Unit), shorten(name))
		}
	}
}

// cutShort judges the last line. One that parses may still have lost the end of
// a unit, or whole figures; but an editor also drops the final line ending.
func (p *parser) cutShort(s *stream, l line, name string, values []Value) bool {
	unit := values[len(values)-1].Unit
	known := slices.Clone(standardUnits)
	for _, series := range p.set.Series {
		if strings.HasPrefix(series.Unit, unit) {
			known = append(known, series.Unit)
		}
	}
	whole := slices.Contains(known, unit)
	if !l.unended {
		seen := slices.ContainsFunc(p.set.Series, func(series *Series) bool { return series.Name == name && series.Package == s.pkg })
		return !whole && seen && slices.ContainsFunc(known, func(u string) bool { return strings.HasPrefix(u, unit) })
	}
	if earlier := p.set.variants[variantKey{seriesKey{s.pkg, name, values[0].Unit}, p.config.id}]; earlier != nil {
		return !whole || len(values) < earlier.width
	}
	return !whole || len(values) < len(p.previous) && unit != "allocs/op"
}

// startsWithName tells a benchmark's name from "Benchmarking" or "Benchmark:".
// Tools other than go test write names that go on in lower case.
func startsWithName(text string) bool {
	rest, ok := strings.CutPrefix(text, namePrefix)
	word, _, _ := strings.Cut(rest, " ")
	return ok && !strings.HasSuffix(word, ":") && !slices.Contains([]string{"", "s", "ed", "er", "ing"}, strings.TrimRight(word, ".,!"))
}

func perOp(values []Value) bool {
	return slices.ContainsFunc(values, func(v Value) bool { return strings.HasSuffix(v.Unit, "/op") })
}

// A resultParser hands single lines to benchfmt.
type resultParser struct {
	input  bytes.Buffer
	reader *benchfmt.Reader
}

// parse returns no values unless all of text is a result.
func (r *resultParser) parse(text string) (name string, values []Value) {
	// The reader stops for good at a line that is too long for it, and at the end
	// of its input, which it would reach after a line that yields no record.
	if !strings.HasPrefix(text, namePrefix) || !strings.ContainsAny(text, " \t") || len(text) >= bufio.MaxScanTokenSize {
		return "", nil
	}
	if r.reader == nil {
		r.reader = benchfmt.NewReader(&r.input, "")
	}
	r.input.WriteString(text)
	r.input.WriteByte('\n')
	r.reader.Scan()
	res, ok := r.reader.Result().(*benchfmt.Result)
	if !ok {
		return "", nil
	}
	values = make([]Value, len(res.Values))
	for i, v := range res.Values {
		values[i] = Value{v.Value, v.Unit}
		if v.OrigUnit != "" {
			values[i] = Value{v.OrigValue, v.OrigUnit}
		}
		// Digits in groups, "1 234 567 ns/op", would make a unit of a number.
		if unit := values[i].Unit; unit[0] <= '9' {
			if _, err := strconv.ParseFloat(unit, 64); err == nil {
				return "", nil
			}
		}
	}
	return string(res.Name), values
}
