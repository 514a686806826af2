package input

import (
	"bufio"
	"bytes"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// maxLine is far longer than a line of a dump. A longer one is read in parts.
const maxLine = 1 << 20

// eachLine calls f with each line of r. A line break that a logger has escaped
// ends a line too, so a dump in a JSON or logfmt field reads like any other. The
// runtime writes no backslash of its own, not even in a Windows path.
func eachLine(r io.Reader, f func([]byte) error) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 2*maxLine), 2*maxLine)
	scanner.Split(splitLines)
	for scanner.Scan() {
		if err := f(clean(scanner.Bytes())); err != nil {
			return err
		}
	}
	return scanner.Err()
}

// special has the bytes that can start a line break.
var special = [256]bool{'\n': true, '\r': true, '\\': true, '#': true}

// breaks has line breaks as they are, and as JSON, Go and rsyslog escape them.
var breaks = []string{"\n", "\r", `\n`, `\r`, `\u000a`, `\u000A`, "#012"}

func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	for i, c := range data {
		if !special[c] {
			continue
		}
		for _, b := range breaks {
			if !hasPrefix(data[i:], b) {
				continue
			}
			if c == '\\' && isLabel(data[:i]) {
				break
			}
			return i + len(b), bytes.TrimRight(data[:i], `\`), nil // more backslashes if it was escaped twice
		}
	}
	if len(data) >= maxLine || atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// isLabel reports whether a line so far ends within the labels of a header.
func isLabel(line []byte) bool {
	const most = 4096
	_, labels, ok := bytes.Cut(line[max(0, len(line)-most):], []byte(" labels:{"))
	return ok && !bytes.Contains(labels, []byte("}]:"))
}

var unescape = strings.NewReplacer(`\\t`, "\t", `\t`, "\t", `\u0009`, "\t", "#011", "\t", `\/`, "/", `\"`, `"`,
	`\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u002B`, "+", `\u002b`, "+", "\u00a0", " ", "\ufeff", "", "\u200b", "")

// odd has the bytes that can start what clean removes.
var odd = [256]bool{'\\': true, '#': true, 0x1b: true, 0xc2: true, 0xe2: true, 0xef: true}

// clean undoes escapes, and removes colours and invisible characters.
func clean(line []byte) []byte {
	for _, c := range line {
		if odd[c] {
			return []byte(unescape.Replace(ansi.Strip(string(line))))
		}
	}
	return line
}

// A prefix is what a log has put before the header of a goroutine. The lines of
// its stack have the same, but for their numbers and spaces.
type prefix []byte

// strip returns the line without the prefix, or else as it is.
func (p prefix) strip(line []byte) []byte {
	rest := line
	for len(p) > 0 {
		switch c := p[0]; {
		case c == ' ' || c == '\t':
			p, rest = p[1:], trimLeft(rest)
		case len(rest) > 0 && isDigit(c) && isDigit(rest[0]):
			_, p, _ = number(p)
			_, rest, _ = number(rest)
		case len(rest) > 0 && rest[0] == c:
			p, rest = p[1:], rest[1:]
		default:
			return line
		}
	}
	return rest
}

func hasPrefix(b []byte, s string) bool { return len(b) >= len(s) && string(b[:len(s)]) == s }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func trimLeft(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	return b
}

// number cuts the digits off the start of b. It is not ok if there are none, or too many.
func number(b []byte) (n int64, rest []byte, ok bool) {
	i := 0
	for ; i < len(b) && isDigit(b[i]); i++ {
		n = 10*n + int64(b[i]-'0')
	}
	return n, b[i:], 0 < i && i <= 18
}

// lastField returns what follows the last space or tab.
func lastField(b []byte) []byte {
	i := len(b)
	for i > 0 && b[i-1] != ' ' && b[i-1] != '\t' {
		i--
	}
	return b[i:]
}
