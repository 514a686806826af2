package activity

import (
	"time"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// perRequest is how many goroutines a server may start for one connection or
// request, before they count as work that was fanned out.
const perRequest = 4

// A goroutine is what is kept of one while it lives. Its times join its group's
// only at its end, since the group may not be known before.
type goroutine struct {
	Times
	group *Group
	state trace.GoState
	since instant // when it entered that state
	born  time.Duration
	proc  trace.ProcID // of its last system call
	wait  *Wait        // its last
	place *stack.Place // of that wait
	doing stack.Traits // in that wait

	created, blockedAt *stack.Summary // the stacks of its go statement, and of its last wait

	syscallAt *stack.Summary // the stack of its last system call
	stall     stall          // a recent one
	behind    Holder         // who it last waited behind, for a lock,
	lockedAt  time.Duration  // and when it got that lock
	slot      *Wait          // where it last got through a channel,
	slotAt    instant        // and when

	parent   *goroutine
	sentTo   *goroutine   // the last that it woke by sending
	children int          // alive
	accepted int          // how many more it may start for the connection that it has accepted
	fedFrom  *stack.Place // for one of a pool's: the line that last gave it work

	old     bool
	main    bool
	nobodys bool
	serving bool // it belongs to one connection or request of a server
	forked  bool // it has started another
	reads   bool // it has read a file
	woken   bool // it has not run since
	asked   bool // it has sent something since its last reply
	outside bool // it has made a system call, or waited for something other than a peer
	delayed bool // it has waited for a timer or a reply

	inC      bool
	inBubble bool // of package synctest
	clock    bool // it runs the timers of a bubble
	inHTTP   bool // it began as the goroutine of an HTTP connection or request
	dialing  bool // it has asked for a new HTTP connection, and not yet waited for it
	sawClose bool // its last wait ended because a channel was closed

	readied, blocks int
	replies         Tally         // for an HTTP handler, in this request
	ranAtBlock      time.Duration // how long it had run when it last blocked,
	stretch         time.Duration // how much of that since the time before,
	ranAtWake       time.Duration // and when it last woke another over a channel
	ranAtSpot       time.Duration // when it was last preempted
	ranAtContact    time.Duration
}

type groupKey struct {
	site  *Site
	entry string
}

// start records a go statement. The parent is nil for a timer's goroutine.
func (r *Recorder) start(parent *goroutine, from, entry *stack.Summary) *goroutine {
	g := &goroutine{group: r.unplaced, born: r.now.time, created: from, parent: parent, outside: parent == nil, nobodys: entry.Has(stack.Nobodys)}
	if g.nobodys {
		g.parent = nil
		return g
	}
	r.started++

	place := from.Inner
	g.inHTTP = entry.Has(stack.Serving)
	if parent != nil {
		parent.contact(r.now)
		parent.dialing = dials(from)
		parent.clock = startsBubble(from, entry)
		g.inBubble = parent.inBubble || parent.clock
		g.serving = entry.Has(stack.Serving) || parent.accepted > 0 || parent.serving && parent.children < perRequest
		parent.forked = true
		parent.children++
		parent.accepted--
		if place == nil {
			place = parent.origin()
		}
	}
	switch {
	case entry.Has(stack.ATest): // known by its function, not by what ran it
	case place != nil:
		r.join(g, r.group(r.site(*place), entry.Root, from.Call))
	default:
		r.identify(g, entry)
	}
	return g
}

// origin returns the line that answers for what a library's goroutine starts.
func (g *goroutine) origin() *stack.Place {
	switch site := g.group.Site; {
	case g.fedFrom != nil:
		return g.fedFrom
	case site != nil && !g.main:
		return &site.Place
	}
	return nil
}

// discover records a goroutine that is older than the trace.
func (r *Recorder) discover(id trace.GoID) *goroutine {
	r.old++
	return &goroutine{group: r.unplaced, old: true, main: id == 1}
}

// identify groups a goroutine whose start the trace does not show, by a stack
// of its own.
func (r *Recorder) identify(g *goroutine, s *stack.Summary) {
	if g.group != r.unplaced || g.nobodys {
		return
	}
	g.serving, g.inHTTP = g.serving || s.Has(stack.Serving), g.inHTTP || s.Has(stack.Serving)
	switch {
	case mayBeCut(s) && g.state != trace.GoWaiting: // a whole one may follow
	case g.old && !g.main && s.Has(stack.Nobodys):
		g.nobodys = true
		r.old--
	case s.Outer != nil && !s.Has(stack.Initializing):
		r.join(g, r.group(r.shownSite(*s.Outer, g.main || s.Has(stack.ATest)), s.Root, stack.Call{By: stack.User}))
	}
}

func (r *Recorder) join(g *goroutine, group *Group) {
	if g.state == trace.GoRunnable {
		r.queue(g.group, -1)
		r.queue(group, +1)
	}
	if group.Peak == 0 || g.born < group.First {
		group.First = g.born
	}
	g.group, group.sole = group, nil
	if group.alive == 0 {
		group.sole = g
	}
	group.InBubble = group.InBubble || g.inBubble
	group.enter(g.old)
	group.Site.enter(g.old)
}

// shownSite returns one site for all lines of a function: the first one shown.
// That of the main goroutine or a test is not listed, since no line starts them.
func (r *Recorder) shownSite(place stack.Place, unlisted bool) *Site {
	function := stack.Place{File: place.File, Function: place.Function}
	switch {
	case r.sites[function] != nil:
	case unlisted:
		r.sites[function] = &Site{Place: place}
	default:
		r.sites[function] = r.site(place)
	}
	return r.sites[function]
}

func (r *Recorder) site(place stack.Place) *Site {
	site := r.sites[place.WithoutFunction()]
	if site == nil {
		site = &Site{Place: place}
		r.sites[place.WithoutFunction()] = site
		r.activity.Sites = append(r.activity.Sites, site)
	}
	return site
}

func (r *Recorder) group(site *Site, entry string, call stack.Call) *Group {
	key := groupKey{site, entry}
	group := r.groups[key]
	if group == nil {
		group = &Group{Site: site, Call: call, waits: map[waitKey]*Wait{}}
		r.groups[key] = group
		r.activity.Groups = append(r.activity.Groups, group)
	}
	return group
}

func (g *goroutine) noteSyscall(s *stack.Summary) {
	g.outside, g.syscallAt, g.ranAtContact = true, s, g.Running
	g.reads = g.reads || s.Has(stack.ReadingFile)
	if s.Has(stack.Accepting) {
		g.serving, g.accepted = true, perRequest
	}
	if s.Has(stack.OnSocket) && s.Has(stack.Writing) {
		g.asked = true
	}
	if s.Has(stack.ReadingRequest) {
		g.endRequest()
	}
}

// endRequest closes the count of replies that an HTTP handler has waited for.
func (g *goroutine) endRequest() {
	if g.replies.Count >= ManyReplies {
		g.group.Handlers = g.group.Handlers.Plus(g.replies)
	}
	g.replies = Tally{}
}

func (g *goroutine) survivor() Survivor {
	s := Survivor{Group: g.group, Old: g.old, Born: g.born, Created: g.created, Wakes: g.blocks}
	if g.state == trace.GoWaiting {
		s.Wait, s.Stack, s.Since = g.wait, g.blockedAt, g.since.time
		s.Wakes--
	}
	return s
}

// ran returns how long g has worked so far.
func (g *goroutine) ran(now instant) time.Duration {
	ran := g.Running + g.Syscall
	if g.state == trace.GoRunning {
		ran += now.time - g.since.time
	}
	return ran
}

func (r *Recorder) end(g *goroutine) {
	r.settle(g)
	if g.nobodys {
		return
	}
	r.started--
	if g.parent != nil {
		g.parent.children--
	}
	g.parent, g.sentTo = nil, nil // or a chain of goroutines that know each other would be kept whole
	if group := g.group; group.Site != nil {
		group.exit()
		group.Site.exit()
		if !g.old && !g.outside {
			group.Work.add(int64(g.Running-TracerCost*time.Duration(1+g.blocks)), 1)
		}
	}
}

// settle adds what g did to its group.
func (r *Recorder) settle(g *goroutine) {
	group := g.group
	if group.Site == nil {
		return
	}
	group.add(&g.Times)
	group.Site.add(&g.Times)
	group.Last = r.now.time
	group.Readied += g.readied
	if g.reads {
		group.FileReaders++
	}
	if g.serving {
		group.Serving++
		g.endRequest()
	} else if g.replies.Time > group.Caller.Time {
		group.Caller = g.replies
	}
}
