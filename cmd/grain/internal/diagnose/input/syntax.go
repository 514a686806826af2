package input

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// The lines of a dump are written by runtime/traceback.go. A dump can have ten
// million of them, so they are taken apart without patterns or allocation.

// A header starts a goroutine: "goroutine 7 gp=0xc000 m=nil [chan send, 3 minutes]:".
type header struct {
	prefix, state   []byte
	id              int64
	minutes         int
	leaked, durable bool
}

func parseHeader(line []byte) (h header, ok bool) {
	const word = "goroutine "
	for at := 0; ; {
		i := bytes.Index(line[at:], []byte(word))
		if i < 0 {
			return h, false
		}
		h.prefix, at = line[:at+i], at+i+len(word)
		id, rest, ok := number(trimLeft(line[at:]))
		rest = trimLeft(rest)
		if hasPrefix(rest, "gp=") {
			rest = rest[max(0, bytes.IndexByte(rest, '[')):]
		}
		if end := bytes.IndexByte(rest, ']'); ok && end > 0 && rest[0] == '[' {
			h.id = id
			h.parseStatus(rest[1:end])
			return h, len(h.state) > 0
		}
	}
}

func (h *header) parseStatus(status []byte) {
	status, _, _ = bytes.Cut(status, []byte(" labels:"))
	state, rest, _ := bytes.Cut(status, []byte(", "))
	if minutes, unit, ok := number(rest); ok && hasPrefix(unit, " minutes") {
		h.minutes = int(min(minutes, 1<<30))
	}
	state, h.durable = bytes.CutSuffix(state, []byte(" (durable)"))
	state = bytes.TrimSuffix(state, []byte(" (scan)"))
	state, h.leaked = bytes.CutSuffix(state, []byte(" (leaked)"))
	state, durable := bytes.CutSuffix(state, []byte(" (durable)")) // some are a part of the state's name
	h.state, h.durable = state, h.durable || durable
}

// parseCall returns the function of "main.(*T).f(0x1, {0x2, 0x3})".
func parseCall(line []byte) (function []byte, ok bool) {
	open := bytes.LastIndexByte(line, '(')
	if open <= 0 || line[len(line)-1] != ')' {
		return nil, false
	}
	for _, c := range line[open+1 : len(line)-1] {
		if !inArguments[c] {
			return nil, false
		}
	}
	function = lastField(line[:open])
	if string(function) == "panic" {
		return []byte("runtime.gopanic"), true
	}
	return function, bytes.IndexByte(function, '.') > 0
}

var inArguments = func() (set [256]bool) {
	for _, c := range []byte("0123456789abcdefx{},?._ …") {
		set[c] = true
	}
	return set
}()

// parseCreator takes apart "created by main.f in goroutine 1".
func parseCreator(line []byte) (function []byte, parent int64, ok bool) {
	_, rest, ok := bytes.Cut(line, []byte("created by "))
	function, rest, _ = bytes.Cut(rest, []byte(" in goroutine "))
	parent, _, _ = number(rest)
	return function, parent, ok && len(function) > 0 && bytes.IndexByte(function, ' ') < 0
}

// parseLocation returns the "file:line" of "/src/a.go:12 +0x1d fp=0x1 sp=0x2 pc=0x3".
// A path may have spaces, so the line must be bare to tell where it starts.
func parseLocation(line []byte, bare bool) (location []byte, ok bool) {
	colon := bytes.LastIndexByte(line, ':')
	if colon <= 0 {
		return nil, false
	}
	_, rest, ok := number(line[colon+1:])
	if after := trimLeft(rest); !ok || len(after) > 0 && !hasPrefix(after, "+0x") && !hasPrefix(after, "fp=") && !hasPrefix(after, "pc=") {
		return nil, false
	}
	location = line[:len(line)-len(rest)]
	if tab := bytes.LastIndexByte(location, '\t'); tab >= 0 || bare {
		location = trimLeft(location[tab+1:])
	} else {
		location = lastField(location)
	}
	file := location[:max(0, bytes.LastIndexByte(location, ':'))]
	return location, bytes.IndexByte(file, '.') >= 0 && !isDigit(file[len(file)-1]) || hasPrefix(file, "<auto") || hasPrefix(file, "?")
}

func place(function, location string) stack.Place {
	colon := strings.LastIndexByte(location, ':')
	line, _ := strconv.ParseInt(location[colon+1:], 10, 32) // too large a number stays large
	return stack.Place{File: location[:max(colon, 0)], Line: int(line), Function: function}
}

// banners has what the runtime and package testing print before a dump that ends the process.
var banners = []struct {
	text  string
	cause snapshot.Cause
}{
	{"fatal error: all goroutines are asleep", snapshot.Asleep},
	{"panic: test timed out", snapshot.Timeout},
	{"panic: deadlock: ", snapshot.Bubble},
	{"SIGQUIT: quit", snapshot.Crash},
	{"SIGABRT: abort", snapshot.Crash},
	{"fatal error: ", snapshot.Crash},
	{"panic: ", snapshot.Crash},
}

func parseBanner(line []byte) (snapshot.Cause, bool) {
	for _, b := range banners {
		if bytes.Contains(line, []byte(b.text)) {
			return b.cause, true
		}
	}
	return snapshot.Asked, false
}

// The lines of a profile with debug=1, from runtime/pprof. It has few of them.
var (
	profileTotal  = regexp.MustCompile(`\bgoroutine(leak)? profile: total (\d{1,9})\b`)
	profileRecord = regexp.MustCompile(`(?:^|\D)(\d{1,9}) @(?: +0x[0-9a-f]+)*\s*(?:"|$)`)
	profileFrame  = regexp.MustCompile(`0x[0-9a-f]+\s+(\S.*?)\+0x[0-9a-f]+\s+(\S.*?:\d+)\s*(?:"|$)`)
)
