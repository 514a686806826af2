package grain

import "time"

// maxCatchUp bounds the starts that one late wake-up may bunch together. It
// covers the coarsest common timer, which ticks every 16 ms.
const maxCatchUp = 20 * time.Millisecond

// A pace is the timetable of the Rate option. Its user serialises the calls.
//
// Sleeps end about a millisecond late, so a pace that slept before every start
// could not pass 1,000 starts a second. Instead the starts that fell due during
// an overlong sleep go at once. Time in which nobody asked to start is not made up.
type pace struct {
	starts int64 // in each per; 0 means no pace
	per    time.Duration

	due       time.Time     // of the next start
	behind    time.Duration // how far due may lag the clock, after an overlong sleep
	remainder int64         // of per/starts, carried so that rounding does not add up
}

// delay says how long the next start has to wait.
func (p *pace) delay() time.Duration {
	if p.starts == 0 || p.due.IsZero() {
		return 0
	}
	return time.Until(p.due)
}

// woke notes the end of a sleep that delay asked for.
func (p *pace) woke() {
	p.behind = min(allowanceFor(time.Since(p.due)), maxCatchUp)
}

// allowanceFor is more than the lag itself, as catching up takes time too.
func allowanceFor(lag time.Duration) time.Duration { return 2 * max(lag, 0) }

// start records a start.
func (p *pace) start() {
	if p.starts == 0 {
		return
	}
	now := time.Now()
	if earliest := now.Add(-p.behind); p.due.Before(earliest) {
		p.due = earliest
	}
	p.remainder += int64(p.per)
	p.due = p.due.Add(time.Duration(p.remainder / p.starts))
	p.remainder %= p.starts
	p.behind = min(p.behind, allowanceFor(now.Sub(p.due)))
}
