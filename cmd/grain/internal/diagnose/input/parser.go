package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// maxStack is the most that is kept of one stack, in bytes. The runtime prints
// 100 frames at most.
const maxStack = 256 << 10

var errTooManyStacks = fmt.Errorf("has more than %d different stacks, which is the limit", maxStacks)

// A parser finds the dumps among the lines of a log. It passes over every line
// that is not the next of a dump.
type parser struct {
	dumps []*snapshot.Snapshot

	dump    *snapshot.Snapshot // that is being read, or nil
	buckets map[string]*snapshot.Bucket
	hasMain bool
	missing int64 // goroutines that a profile has announced, and not shown yet
	leaks   bool  // the profile is Go's leak profile

	cause     snapshot.Cause // from a banner, for the next dump
	bannerAge int            // in lines

	g goroutine
}

// A goroutine is the one that is being read, or a record of a profile.
type goroutine struct {
	open, whole     bool // whole once its creator has come
	leaked, durable bool
	member          snapshot.Member
	count, minutes  int
	prefix          prefix
	function        []byte // that awaits its location
	isCreator       bool   // that function is
	bare            bool   // nothing of the log was left on its line

	// key has its state, then a function and a location for each frame, and then
	// those of its creator. Each ends with a newline.
	key []byte
}

func (p *parser) line(line []byte) error {
	if p.bannerAge++; len(line) == 0 {
		return nil
	}
	if len(p.buckets) > maxStacks {
		return errTooManyStacks
	}
	if h, ok := parseHeader(line); ok {
		p.header(h)
		return nil
	}
	if p.g.open && !p.g.whole && !p.dump.Profile && p.stackLine(line) || p.profileLine(line) {
		return nil
	}
	if cause, ok := parseBanner(line); ok && (cause != snapshot.Crash || p.cause == snapshot.Asked || p.bannerAge > nearBanner) {
		p.cause, p.bannerAge = cause, 0
	}
	return nil
}

// nearBanner is how many lines may lie between a banner and its dump. A test's
// timeout lists the running tests there.
const nearBanner = 500

func (p *parser) header(h header) {
	p.endGoroutine()
	if p.bannerAge > nearBanner {
		p.cause = snapshot.Asked
	}
	// A dump starts with the goroutine that takes it. Only a crash has others that run.
	running := string(h.state) == "running" || h.id == 0
	if p.dump == nil || p.dump.Profile || h.id == 1 && p.hasMain ||
		running && (p.dump.Cause == snapshot.Asked || p.cause != snapshot.Asked) || p.cause == snapshot.Asleep {
		p.startDump()
	}
	p.cause, p.hasMain = snapshot.Asked, p.hasMain || h.id == 1
	p.g = goroutine{
		open: h.id != 0, leaked: h.leaked, durable: h.durable, member: snapshot.Member{ID: h.id}, minutes: h.minutes,
		prefix: append(p.g.prefix[:0], h.prefix...), function: p.g.function[:0], key: append(append(p.g.key[:0], h.state...), '\n'),
	}
}

// stackLine reports whether the line belongs to the stack of the goroutine.
func (p *parser) stackLine(line []byte) bool {
	rest := p.g.prefix.strip(line)
	if bytes.IndexByte(rest, '"') < 0 {
		return p.frameLine(rest)
	}
	for field := range bytes.SplitSeq(rest, []byte{'"'}) { // of JSON or logfmt
		if p.frameLine(field) {
			return true
		}
	}
	return false
}

func (p *parser) frameLine(line []byte) bool {
	g := &p.g
	line = bytes.TrimSpace(line)
	if function, ok := parseCall(line); ok {
		g.function, g.isCreator = append(g.function[:0], function...), false
		g.bare = bytes.HasPrefix(line, function) || hasPrefix(line, "panic(")
		return true
	}
	if len(g.function) > 0 {
		if location, ok := parseLocation(line, g.bare); ok {
			g.addFrame(g.function, location)
			g.function, g.whole = g.function[:0], g.isCreator
			return true
		}
	}
	if function, parent, ok := parseCreator(line); ok {
		g.function, g.isCreator, g.member.Parent = append(g.function[:0], function...), true, parent
		g.bare = hasPrefix(line, "created by ")
		return true
	}
	if bytes.Contains(line, []byte("frames elided")) || bytes.Contains(line, []byte("stack unavailable")) {
		p.dump.Partial = true
		return true
	}
	return false
}

func (g *goroutine) addFrame(function, location []byte) {
	if len(g.key) < maxStack {
		g.key = append(append(append(append(g.key, function...), '\n'), location...), '\n')
	}
}

// profileLine reports whether the line is one of a profile with debug=1.
func (p *parser) profileLine(line []byte) bool {
	if bytes.Contains(line, []byte(" profile: total ")) {
		p.endDump()
		if m := profileTotal.FindSubmatch(line); m != nil {
			p.startDump()
			p.dump.Cause, p.dump.Profile, p.leaks = snapshot.Asked, true, len(m[1]) > 0
			p.missing, _, _ = number(m[2])
		}
		return true
	}
	if p.dump == nil || !p.dump.Profile {
		return false
	}
	if m := profileFrame.FindSubmatch(line); m != nil && p.g.open {
		p.g.addFrame(m[1], m[2])
		return true
	}
	m := profileRecord.FindSubmatch(line)
	if m == nil || p.missing <= 0 {
		return false
	}
	p.endGoroutine()
	count, _ := strconv.Atoi(string(m[1])) // it has nine digits at most
	p.g = goroutine{open: count > 0, count: count, leaked: p.leaks, key: append(p.g.key[:0], '\n')}
	p.missing -= int64(count)
	return true
}

func (p *parser) endGoroutine() {
	g := &p.g
	if !g.open {
		return
	}
	g.open = false
	size := len(g.key)
	for _, flag := range []bool{g.leaked, g.durable, g.whole} {
		g.key = strconv.AppendBool(g.key, flag)
	}
	b := p.buckets[string(g.key)]
	if b == nil {
		key := string(g.key)
		b = g.bucket(strings.Split(key[:size-1], "\n"))
		p.buckets[key], p.dump.Buckets = b, append(p.dump.Buckets, b)
	}
	b.Minutes = max(b.Minutes, g.minutes)
	if p.dump.Profile {
		b.Count += g.count
	} else {
		b.Add(g.member)
	}
}

// bucket makes an empty bucket from the lines of a key.
func (g *goroutine) bucket(lines []string) *snapshot.Bucket {
	var frames []stack.Place
	for pair := range slices.Chunk(lines[1:], 2) {
		frames = append(frames, place(pair[0], pair[1]))
	}
	b := &snapshot.Bucket{State: lines[0], Leaked: g.leaked, Durable: g.durable}
	if last := len(frames) - 1; g.whole && last >= 0 {
		b.Creator, frames = frames[last], frames[:last]
	}
	b.Stack = &stack.Summary{Frames: frames}
	return b
}

func (p *parser) startDump() {
	p.endDump()
	p.dump, p.buckets = &snapshot.Snapshot{Cause: p.cause}, map[string]*snapshot.Bucket{}
	p.hasMain, p.missing, p.leaks = false, 0, false
}

// endOfStack matches the outermost functions of goroutines that have no creator.
var endOfStack = regexp.MustCompile(`\nruntime\.(goexit|runFinalizers|runfinq|runCleanups)\n`)

func (p *parser) endDump() {
	d := p.dump
	if d == nil {
		return
	}
	// Every goroutine but the main one ends with its creator, unless that is the runtime.
	if g := &p.g; g.open && !d.Profile && !g.whole && g.member.ID != 1 && !endOfStack.Match(g.key) {
		d.Cut, g.open = true, false // half a stack would pass for another
	}
	p.endGoroutine()
	d.Cut = d.Cut || p.missing > 0
	d.Partial = d.Partial || d.Cut || p.leaks || !d.Profile && !p.hasMain
	p.dump, p.buckets = nil, nil
	if !p.leaks && !slices.ContainsFunc(d.Buckets, func(b *snapshot.Bucket) bool { return len(b.Stack.Frames) > 0 }) {
		return
	}
	d.Finish()
	if lone(d) {
		d.Partial = true
	}
	p.keep(d)
}

// lone reports whether a dump is the stack of one running goroutine, as a panic
// or debug.Stack prints it.
func lone(d *snapshot.Snapshot) bool { return d.Count() == 1 && d.Buckets[0].State == "running" }

// keep adds a dump to the result. A lone stack gives way to any other dump.
func (p *parser) keep(d *snapshot.Snapshot) {
	switch n := len(p.dumps); {
	case n > 0 && lone(p.dumps[n-1]):
		p.dumps[n-1] = d
	case n > 0 && lone(d):
	case n == maxDumps:
		p.dumps = append(slices.Delete(p.dumps, 1, 2), d) // the first shows what has grown
	default:
		p.dumps = append(p.dumps, d)
	}
}

func (p *parser) finish(cut bool) []*snapshot.Snapshot {
	if p.dump != nil {
		p.dump.Cut = cut
	}
	p.endDump()
	return p.dumps
}
