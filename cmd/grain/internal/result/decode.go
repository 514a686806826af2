package result

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// headSize is how much of a file shows whether it is text.
const headSize = 4096

var errNotText = errors.New("it is a binary file, or text in an encoding other than UTF-8 or UTF-16 with a byte-order mark: " +
	"unpack it first, or save it as UTF-8")

// decode returns r as UTF-8, or an error if it is not text.
func decode(r io.Reader) (io.Reader, error) {
	text := bufio.NewReaderSize(transform.NewReader(r, utf.BOMOverride(utf.UTF8.NewDecoder())), headSize)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if isBinary(head) {
		return nil, errNotText
	}
	return text, nil
}

// isBinary allows a stray control character, which a benchmark may print, and
// the zeros that a power cut leaves at the end of a file.
func isBinary(head []byte) bool {
	written := bytes.TrimRight(head, "\x00")
	controls := 0
	for _, b := range written {
		if b < ' ' && !strings.ContainsRune("\a\b\t\n\f\r\x16\x1b", rune(b)) {
			controls++
		}
	}
	return controls > len(written)/50 || len(written) == 0 && len(head) > 0
}

const (
	datePattern = `\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4},?|(?:[A-Z][a-z]{2},? +){1,2}\d\d?,?(?: \d{4})?`
	timePattern = `\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?(?:Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d))*`
)

// logPrefix matches what log collectors put before every line.
var logPrefix = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`[^\t]*\t[^\t]*\t[\d-]{10}T[\d:.]+Z`, // gh run view --log: job, step, time
	`[\[(]?(?:(?:` + datePattern + `)[T _])?` + timePattern + `[\])]?(?: \d\d[OE]\b)?(?::| [-|])?`,
	`\[ *\d+\.\d+s?\]|\d{10}\.\d+`, // seconds since the start, or since 1970
	`#\d+ \d+\.\d+`,                // docker build
	`[\w.-]+ +\|`,                  // docker compose
}, "|") + `)`)

// logIndent starts the second and later lines of one call of b.Log.
const logIndent = "        "

// clean removes colour codes, log prefixes and the space around a line. A
// trailing tab stays: it shows that go test was about to print figures.
func (l *line) clean(text string) {
	if strings.Contains(text, "\x1b") {
		text = ansi.Strip(text)
	}
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return r
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), r == '\ufeff', r == '\u200b':
			return -1
		}
		return r
	}, text)
	l.indented = strings.HasPrefix(text, logIndent)
	text = strings.TrimLeft(text, " \t")
	// The pattern is slow, and most lines are results without a prefix.
	if !strings.HasPrefix(text, namePrefix) || strings.ContainsAny(text, ":|") {
		text = text[len(logPrefix.FindString(text)):]
		l.indented = l.indented || strings.HasPrefix(text, logIndent)
	}
	l.text = strings.TrimRight(strings.TrimLeft(text, " \t"), " ")
}
