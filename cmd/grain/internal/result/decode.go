package result

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// headSize is how much of a file shows its encoding, and whether it is text.
const headSize = 4096

// decode returns r as UTF-8, or an error if it is not text.
func decode(r io.Reader) (io.Reader, error) {
	text := bufio.NewReaderSize(r, headSize)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) || bytes.HasPrefix(head, []byte("PK\x03\x04")) {
		return nil, errors.New("it is a compressed binary file, not text: unpack it first")
	}
	var decoded io.Reader = text
	if enc := wideEncoding(head); enc != nil {
		head, _ = enc.NewDecoder().Bytes(head) // it replaces what it cannot decode
		decoded = enc.NewDecoder().Reader(text)
	}
	if isBinary(head) {
		return nil, errors.New("it is a binary file, not the text that go test -bench prints")
	}
	return decoded, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte-order mark, and UTF-16
// without one by the zero half of its ASCII characters.
func wideEncoding(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	mostly := func(half int) bool { return zeros[half] > len(head)/4 && zeros[1-half] <= zeros[half]/8 }
	starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case starts("\xff\xfe"), starts("\xfe\xff"), mostly(1):
		return utf.UTF16(utf.LittleEndian, utf.UseBOM)
	case mostly(0):
		return utf.UTF16(utf.BigEndian, utf.UseBOM)
	}
	return nil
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

// clean removes colour codes, log prefixes and the space around a line. A
// trailing tab stays: it shows that go test was about to print figures.
func clean(text string) string {
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // every byte decodes
	}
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
	text = strings.TrimLeft(text, " \t")
	// The pattern is slow, and most lines are results without a prefix.
	if !strings.HasPrefix(text, namePrefix) || strings.ContainsAny(text, ":|") {
		text = strings.TrimLeft(text[len(logPrefix.FindString(text)):], " \t")
	}
	return strings.TrimRight(text, " ")
}
