package grain

import (
	"math/rand/v2"
	"runtime"
	"time"
)

// Staffing a loop in the usual way costs more than a short loop's work. The
// caller would wait for a worker that had nothing left to do, and would set the
// governor's timer, which wakes a further thread and often puts two threads on
// one core. So the caller starts volunteers instead, and does not wait for them.
// One joins the crew when it gets a processor, if there is work and room by then.
//
// The first volunteer sees to it that no item is stranded. A second does two
// things for speed. The scheduler reserves the newest goroutine for the
// processor that started it, and idle ones sleep for tens of microseconds before
// they take it; the second frees the first from that. And the governor is not
// woken until all have arrived, which for the second is when a task blocks or
// has used up its time slice.
const (
	// With up to fewItems for each worker, a loop cannot wait to see how long they take.
	fewItems = 4
	// A loop that looks like ending within briefLoop leaves it to the first volunteer to start the second.
	briefLoop = 20 * time.Microsecond

	// yieldOdds bounds the volunteers that calls in a tight loop leave to exit.
	yieldOdds = 16
)

// epoch makes the time cheaper to read: time.Since skips the wall clock.
var epoch = time.Now()

// callForHelp hands the caller's search to a volunteer, if the work and the
// limit allow a second worker. Nothing else may be using the loop yet.
func (l *loop) callForHelp(caller *worker) {
	if l.room.Load() <= 0 || l.n < 2 {
		return
	}
	caller.stopSearching()
	l.untimed = l.n/fewItems > uint64(l.limit())
	l.startVolunteer()
	if !l.untimed {
		l.startSecondVolunteer()
	}
}

// runSpan runs w's span. The caller times its first item, to learn whether the loop is brief.
func (l *loop) runSpan(w *worker) (stop uint64, err error) {
	i := w.span.begin
	if w.id > 0 || !l.untimed {
		return l.body.runSpan(w, i)
	}
	l.untimed = false
	if !w.span.claim(i) {
		return i, nil
	}
	start := time.Since(epoch)
	if err := l.body.runItem(w, int(i)); err != nil {
		return i + 1, err
	}
	if uint64(time.Since(epoch)-start) >= uint64(briefLoop)/l.n {
		l.startSecondVolunteer()
	}
	return l.body.runSpan(w, i+1)
}

func (l *loop) startSecondVolunteer() {
	if !l.seconded.Swap(true) {
		l.startVolunteer()
	}
}

func (l *loop) startVolunteer() {
	l.volunteers.Add(1)
	go l.volunteer()
}

func (l *loop) volunteer() {
	l.mu.Lock()
	l.volunteers.Add(-1)
	if l.room.Load() <= 0 || l.backlog() == 0 {
		l.staff()
		l.mu.Unlock()
		return
	}
	w := l.enlist()
	l.mu.Unlock()
	l.startSecondVolunteer()
	w.run()
}

// yieldToVolunteers now and then lets those that came too late exit. It goes by
// chance, as a count of them would be a write shared by all of a program's calls.
func (l *loop) yieldToVolunteers() {
	if l.volunteers.Load() > 0 && rand.N(yieldOdds) == 0 {
		runtime.Gosched()
	}
}
