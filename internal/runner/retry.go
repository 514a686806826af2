package runner

import (
	"math"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
)

// MostRetrying bounds the memory of a call whose backend is down: with so many items between attempts it takes no more.
const MostRetrying = 1024

// pause sets a job aside for its next attempt, unless that could never begin.
func (r *Runner[T]) pause(job *Job[T], pause time.Duration) bool {
	g, now := r.group, notify.Now()
	if deadline, ok := g.Context().Deadline(); ok && time.Until(deadline) <= pause {
		return false
	}
	g.Lock()
	defer g.Unlock()
	if g.Ended() {
		return false
	}
	job.Since = now + min(pause, math.MaxInt64/2)
	if pause == 0 {
		r.makeDue(*job)
	} else {
		if r.paused.Len() == 0 || int64(job.Since) < r.paused.Lowest() {
			r.alarm.Send()
		}
		r.paused.Push(int64(job.Since), *job)
	}
	r.recount()
	if r.paused.Len() > 0 && r.alarm == nil {
		r.alarm = notify.NewSignal()
		go r.endPauses()
	}
	return true
}

func (r *Runner[T]) makeDue(job Job[T]) {
	r.due.Push(list.Rank(job.Priority), job)
	r.anyDue.Store(true)
	r.Arrived(job.Priority)
}

func (r *Runner[T]) recount() {
	if r.due.Len() == 0 && r.anyDue.Load() {
		r.anyDue.Store(false)
	}
	r.group.SetRetrying(r.paused.Len(), r.due.Len())
}

// endPauses is one goroutine for all of a group's paused jobs. Unlike a timer's,
// it has the call's profiler labels to pass on to the workers that it starts.
func (r *Runner[T]) endPauses() {
	g, done := r.group, r.group.Context().Done()
	g.Lock()
	defer g.Unlock()
	for r.paused.Len() > 0 && !g.Ended() {
		alarm, wait := r.alarm, time.Duration(r.paused.Lowest())-notify.Now()
		if wait > 0 {
			g.Unlock()
			alarm.Park(done, wait)
			g.Lock()
		}
		for now := notify.Now(); r.paused.Len() > 0 && r.paused.Lowest() <= int64(now); {
			r.makeDue(r.paused.Pop())
		}
		r.recount()
	}
	r.alarm = nil
	g.Signal()
}

// Drain removes the jobs that are between attempts, once the group has stopped.
// The mutex is held. r may be nil.
func (r *Runner[T]) Drain() (jobs []Job[T]) {
	if r == nil {
		return nil
	}
	for r.due.Len() > 0 {
		jobs = append(jobs, r.due.Pop())
	}
	for r.paused.Len() > 0 {
		jobs = append(jobs, r.paused.Pop())
	}
	r.alarm.Send()
	r.recount()
	return jobs
}
