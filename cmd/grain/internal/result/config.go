package result

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/grain/grain/cmd/grain/internal/secret"
)

// Limits on configuration, which every series carries.
const (
	maxKeys      = 256
	maxValueSize = 1000
)

// wellKnownKeys are shown in a report of output that grain did not write. By the
// format any "word: text" line is configuration, but in a log some are secrets,
// so another key is shown only where it tells runs apart.
var wellKnownKeys = []string{"goos", "goarch", pkgKey, "cpu", "commit", "branch", "toolchain", "note"}

// logWords start lines that have the form of configuration and are messages.
var logWords = []string{"debug", "info", "warn", "warning", "error", "fatal", "hint", "coverage", "testing", "make"}

// A configuration is the "key: value" lines in force. It is never changed, so
// series can share it.
type configuration struct {
	lines []Config
	id    string // equal for the same lines in any order
}

func newConfiguration(lines []Config) configuration {
	if len(lines) == 0 {
		return configuration{}
	}
	sorted := slices.SortedFunc(slices.Values(lines), func(a, b Config) int { return strings.Compare(a.Key, b.Key) })
	return configuration{lines, fmt.Sprintf("%q", sorted)}
}

// with returns the configuration after a line. An empty value removes its key.
func (c configuration) with(line Config) configuration {
	if valueOf(c.lines, line.Key) == line.Value {
		return c
	}
	lines := slices.DeleteFunc(slices.Clone(c.lines), func(old Config) bool { return old.Key == line.Key })
	if line.Value != "" {
		lines = append(lines, line)
	}
	return newConfiguration(lines)
}

// only returns the values of some keys, set or not.
func (c configuration) only(keys []string) (lines []Config) {
	for _, key := range keys {
		lines = append(lines, Config{key, valueOf(c.lines, key)})
	}
	return lines
}

func valueOf(lines []Config, key string) string {
	if i := slices.IndexFunc(lines, func(c Config) bool { return c.Key == key }); i >= 0 {
		return lines[i].Value
	}
	return ""
}

// Label writes configuration lines as one.
func Label(lines []Config) string {
	parts := make([]string, len(lines))
	for i, c := range lines {
		if parts[i] = c.Key + ": " + c.Value; c.Value == "" {
			parts[i] = "no " + c.Key
		}
	}
	return strings.Join(parts, ", ")
}

func validKey(key string) bool {
	return strings.IndexFunc(key, unicode.IsLower) == 0 && !strings.ContainsFunc(key, func(r rune) bool {
		return r == ':' || unicode.IsSpace(r) || unicode.IsUpper(r)
	})
}

// configLine takes a line that may be configuration.
func (p *parser) configLine(s *stream, l line) error {
	key, value, ok := strings.Cut(strings.ReplaceAll(l.text, "\t", " ")+" ", ": ")
	if !ok {
		return nil
	}
	if strings.HasSuffix(key, "goos") { // the first line of go test, so it follows what a benchmark printed
		key = "goos"
	}
	c := Config{key, strings.Join(strings.Fields(value), " ")}
	switch {
	case key == formatKey:
		if err := p.startHead(l.number, c.Value); err != nil {
			return err
		}
	case !validKey(key), p.fromGrain && !p.inHead, !p.fromGrain && isMessage(l, c):
		return nil
	}

	if p.inHead && len(p.set.Series) == 0 && c.Value != "" && p.set.Value(key) == "" {
		p.set.Config = append(p.set.Config, Config{key, secret.Value(key, c.Value)})
	}
	if key == "goos" || key == pkgKey {
		p.abandon(s)
		s.verbose = false
	}
	if key == "goos" {
		p.checkEnded(s)
		s.running, s.sampled, s.printed = !p.fromGrain, false, nil
	} else if s.running && s.sampled && len(s.printed) < maxKeys && !slices.Contains(wellKnownKeys, key) && !slices.Contains(s.printed, key) {
		s.printed = append(s.printed, key)
	}
	switch {
	case key == pkgKey:
		s.pkg = c.Value
	case s.waiting.sure || s.verbose:
		s.held = append(slices.DeleteFunc(s.held, func(old Config) bool { return old.Key == key }), c)
		s.held = s.held[:min(len(s.held), maxKeys)]
	default:
		p.configure(l.number, c)
	}
	return nil
}

// endRun forgets what benchmarks printed in the form of configuration. It would
// otherwise set the next run's earlier benchmarks apart from this one's.
func (p *parser) endRun(s *stream) {
	p.abandon(s)
	for _, key := range s.printed {
		p.config = p.config.with(Config{Key: key})
	}
	p.set.Finished = true
	s.verbose, s.running, s.printed = false, false, nil
}

func isMessage(l line, c Config) bool {
	return l.indented && !slices.Contains(wellKnownKeys, c.Key) || len(c.Value) > maxValueSize ||
		slices.Contains(logWords, c.Key) || c.Key == "go" && strings.Contains(c.Value, " ") && !strings.HasPrefix(c.Value, "go")
}

func (p *parser) configure(number int, c Config) {
	if len(p.config.lines) >= maxKeys && valueOf(p.config.lines, c.Key) == "" && !slices.Contains(wellKnownKeys, c.Key) {
		p.warnOnce(number, fmt.Sprintf("configuration keys past the limit of %d were skipped", maxKeys))
		return
	}
	p.config = p.config.with(c)
}

// startHead takes the first line of a file that grain wrote.
func (p *parser) startHead(number int, version string) error {
	switch format, err := strconv.Atoi(version); {
	case err != nil || format < 1:
		return fmt.Errorf("line %d: %s is %q, which is not a version number", number, formatKey, shorten(version))
	case format > Format:
		return fmt.Errorf("it has %s %d, from a newer grain, and this one reads up to %d: upgrade grain", formatKey, format, Format)
	case p.fromGrain:
		p.warnf(number, "a second run starts here; to compare runs, give each its own file")
	}
	p.fromGrain, p.inHead, p.config = true, true, configuration{} // what came before was another run's
	return nil
}

// settle works out what depends on all the series.
func (s *Set) settle() {
	s.variantKeys = s.splittingKeys()
	if len(s.variantKeys) > 0 {
		keys := shorten(strings.Join(s.variantKeys, ","))
		s.Warnings = append(s.Warnings, fmt.Sprintf(
			"runs that differ in %s are kept apart: --by %s compares them, and --ignore %s combines them", keys, s.variantKeys[0], keys))
	}
	for _, key := range wellKnownKeys {
		switch values := s.values(key); {
		case len(values) == 1 && s.Value(formatKey) == "":
			s.Config = append(s.Config, Config{key, secret.Value(key, values[0])})
		case len(values) > 1 && key != pkgKey && !slices.Contains(s.variantKeys, key):
			s.variantKeys = append(s.variantKeys, key)
		}
	}
	var masks masker
	for _, series := range s.Series {
		series.Variant = series.config.only(s.variantKeys)
		for i, c := range series.Variant {
			series.Variant[i].Value = masks.show(c)
		}
	}
	s.checkExact()
}

// A masker hides the secrets in values, and numbers those that then look alike.
type masker struct {
	shown map[Config]string
	alike map[Config]int
}

func (m *masker) show(c Config) string {
	if m.shown == nil {
		m.shown, m.alike = map[Config]string{}, map[Config]int{}
	}
	if _, ok := m.shown[c]; !ok {
		masked := Config{c.Key, secret.Value(c.Key, c.Value)}
		m.shown[c] = masked.Value
		if m.alike[masked]++; m.alike[masked] > 1 {
			m.shown[c] += fmt.Sprintf(" (%d)", m.alike[masked])
		}
	}
	return m.shown[c]
}

// splittingKeys returns the keys in which series of one name differ.
func (s *Set) splittingKeys() (keys []string) {
	seen := map[[2]string]bool{}
	for _, series := range s.Series {
		a, b := s.index[series.key()].config, series.config
		if pair := [2]string{a.id, b.id}; a.id != b.id && !seen[pair] {
			seen[pair] = true
			for _, c := range slices.Concat(a.lines, b.lines) {
				if valueOf(a.lines, c.Key) != valueOf(b.lines, c.Key) && !slices.Contains(keys, c.Key) {
					keys = append(keys, c.Key)
				}
			}
		}
	}
	return keys
}

// values returns up to two of the values that the series have for a key.
func (s *Set) values(key string) (values []string) {
	for _, series := range s.Series {
		value := valueOf(series.config.lines, key)
		if key == pkgKey {
			value = series.Package
		}
		if value != "" && !slices.Contains(values, value) {
			if values = append(values, value); len(values) == 2 {
				break
			}
		}
	}
	return values
}

// FirstRun returns the set without the series that repeat an earlier one's name
// in another configuration.
func (s *Set) FirstRun() *Set {
	first := *s
	first.Series = slices.DeleteFunc(slices.Clone(s.Series), func(series *Series) bool { return s.index[series.key()] != series })
	return &first
}
