// Package line has the calls of Submit that wait for room in a group or a pool.
// Whoever makes room accepts the item on the submitter's behalf, so submitters
// get in in order. The mutex of the group guards all of it.
package line

import (
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sched"
)

// A Line is empty in its zero value.
type Line[T any] struct {
	waiting list.Queue[Submitter[T]]
	spare   *Submitter[T] // so that a lone producer allocates nothing
}

// A Submitter is one call that waits.
type Submitter[T any] struct {
	Offer T
	// Signal has it look again at whether to go on waiting.
	Signal notify.Signal

	place  list.Place[Submitter[T]]
	answer error
}

// Len returns how many wait.
func (l *Line[T]) Len() int { return l.waiting.Len() }

// Front returns the oldest of the highest priority, or nil.
func (l *Line[T]) Front() *Submitter[T] { return l.waiting.Front() }

// Join lines an offer up.
func (l *Line[T]) Join(offer T, priority int) *Submitter[T] {
	s := l.spare
	if l.spare = nil; s == nil {
		s = &Submitter[T]{Signal: notify.NewSignal()}
	}
	s.Offer = offer
	l.waiting.Push(&s.place, s, list.Rank(priority))
	return s
}

// Answer ends a wait. A nil error says that the offer has been accepted.
func (l *Line[T]) Answer(s *Submitter[T], err error) {
	var none T
	s.place.Remove()
	s.Offer, s.answer = none, err
	s.Signal.Send()
}

// Leave returns the answer that s got, and ends all use of s.
func (l *Line[T]) Leave(s *Submitter[T]) error {
	s.Signal.Clear()
	l.spare = s
	return s.answer
}

// Rest drops what is kept for reuse, as its channel may belong to a synctest bubble.
func (l *Line[T]) Rest() { l.spare = nil }

// Waiting reports whether s has yet to be answered.
func (s *Submitter[T]) Waiting() bool { return s.place.Queued() }

// Await gives up g's mutex until s is answered, either channel is closed or
// maxWait has passed. Whenever there may be room it calls admit, which returns false to give up.
func (s *Submitter[T]) Await(g *sched.Group, done, other <-chan struct{}, maxWait time.Duration, admit func() bool) {
	var began time.Duration
	if maxWait != notify.Forever {
		began = notify.Now()
	}
	if l := g.Options().Within; l != nil {
		var watcher limiter.Watcher
		g.Unlock()
		l.Watch(&watcher, s.Signal)
		g.Lock()
		defer func() {
			g.Unlock()
			l.Unwatch(&watcher)
			g.Lock()
		}()
		if !admit() { // its limit may have grown just before
			return
		}
	}
	for left, woken := maxWait, true; woken && s.Waiting(); {
		g.Unlock()
		if other != nil {
			woken = s.Signal.ParkOn(done, other)
		} else {
			woken = s.Signal.Park(done, left)
		}
		g.Lock()
		if maxWait != notify.Forever {
			left = maxWait - (notify.Now() - began)
		}
		woken = s.Waiting() && admit() && woken
	}
}
