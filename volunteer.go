package grain

import (
	"math/rand/v2"
	"runtime"
)

// Staffing a loop in the usual way costs more than a short loop's work: the
// caller would wait for a worker that had nothing left to do, and would set the
// governor's timer, which wakes a further thread and often puts two threads on
// one core. So the caller starts two volunteers instead, and does not wait for them.
//
// A volunteer joins the crew when it gets a processor, if there is work and room
// by then. While all processors compute, the second one gets none, and so the
// timer is set only once a task blocks or has run for a whole time slice.
//
// There are two even where one could join, because the scheduler reserves the
// newest goroutine for the processor that started it. Idle ones sleep for tens
// of microseconds before they take that one, but take an older one at once.
const firstVolunteers = 2

// yieldOdds bounds the volunteers that calls in a tight loop leave to exit.
const yieldOdds = 32

// callForHelp hands the search of the first worker to volunteers, if the work
// and the limit allow a second worker. Nothing else may be using the crew yet.
func (c *crew) callForHelp(first *worker) {
	if c.room.Load() <= 0 || c.feed.backlog() < 2 {
		return
	}
	first.stopSearching()
	c.volunteers.Store(firstVolunteers)
	volunteer := c.volunteer
	for range firstVolunteers {
		go volunteer()
	}
}

func (c *crew) volunteer() {
	c.mu.Lock()
	c.volunteers.Add(-1)
	if c.room.Load() <= 0 || c.feed.backlog() == 0 {
		c.staff()
		c.mu.Unlock()
		return
	}
	w := c.enlist()
	c.mu.Unlock()
	w.run()
}

// yieldToVolunteers now and then lets those that came too late exit. It goes by
// chance, as a count of them would be a write shared by all of a program's calls.
func (c *crew) yieldToVolunteers() {
	if c.volunteers.Load() > 0 && rand.N(yieldOdds) == 0 {
		runtime.Gosched()
	}
}
