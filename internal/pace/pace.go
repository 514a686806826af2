// Package pace spaces the starts of tasks in time.
package pace

import (
	"math"
	"time"
)

// maxCatchUp bounds the starts that one late wake-up may bunch together. It
// covers the coarsest common timer, which ticks every 16 ms.
const maxCatchUp = 20 * time.Millisecond

// A Rate is Starts in each Per, with up to Burst at once after idle time. The zero Rate is no limit.
type Rate struct {
	Starts, Burst int64
	Per           time.Duration
}

// A Pace is the timetable of a Rate. Its user serialises the calls.
//
// Sleeps end about a millisecond late, so a pace that slept before every start
// could not pass 1,000 starts a second. Instead the starts that fell due during
// an overlong sleep go at once. Time in which nobody asked to start is made up
// only as far as the burst allows.
type Pace struct {
	Rate

	last      time.Time     // the latest start
	due       time.Time     // of the next start, were there no burst
	behind    time.Duration // how far due may lag the clock, after an overlong sleep
	remainder int64         // of Per/Starts, carried so that rounding does not add up
}

// On reports whether there is a rate at all.
func (r Rate) On() bool { return r.Starts > 0 }

// lead is how far ahead of the timetable a burst may get.
func (r Rate) lead() time.Duration {
	lead := float64(max(r.Burst-1, 0)) * float64(r.Per) / float64(r.Starts)
	return time.Duration(min(math.Ceil(lead), 1<<62))
}

// Delay says how long the next start has to wait.
func (p *Pace) Delay() time.Duration {
	if p.due.IsZero() {
		return 0
	}
	now := time.Now()
	if now.Before(p.last) { // a new synctest bubble, with a clock of its own
		*p = Pace{Rate: p.Rate}
		return 0
	}
	return p.due.Sub(now) - p.lead()
}

// Woke notes the end of a sleep that Delay asked for.
func (p *Pace) Woke() {
	p.behind = min(allowanceFor(-p.Delay()), maxCatchUp)
}

// allowanceFor is more than the lag itself, as catching up takes time too.
func allowanceFor(lag time.Duration) time.Duration { return 2 * max(lag, 0) }

// Start records a start.
func (p *Pace) Start() {
	if !p.On() {
		return
	}
	p.last = time.Now()
	if earliest := p.last.Add(-p.behind); p.due.Before(earliest) {
		p.due = earliest
	}
	p.remainder += int64(p.Per)
	p.due = p.due.Add(time.Duration(p.remainder / p.Starts))
	p.remainder %= p.Starts
	p.behind = min(p.behind, allowanceFor(p.last.Sub(p.due)+p.lead()))
}
