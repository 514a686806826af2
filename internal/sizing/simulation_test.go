package sizing_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grain/grain/internal/sizing"
)

const (
	ms      = time.Millisecond
	cpuTask = 50 * time.Microsecond
	startUp = 30 * ms
)

// A phase is a stretch of a workload, in which there is always more work to start.
type phase struct {
	length time.Duration
	// latency is how long a task waits that starts as the nth in progress.
	// If it is nil, tasks compute for cpuTask instead.
	latency func(n int, r *rand.Rand) time.Duration
	// refusesPast, if not 0, is how many tasks the backend takes at once.
	refusesPast int
	// contended has another program take a changing share of the cores.
	contended bool
	// longTasks makes CPU tasks 40 times as long.
	longTasks bool
	// inServer has other goroutines keep the cores busy, and stall the process now and then.
	inServer bool
}

type outcome struct {
	successes, refusals float64
	meanRunning         float64
	atStartUp           float64 // the share of the refusals that came in the first startUp
}

// A simulation runs a Sizer, or a fixed limit, against a workload in simulated time.
type simulation struct {
	outcome
	r     *rand.Rand
	procs int
	fixed int
	sizer sizing.Sizer

	now      time.Duration
	events   []event // in order of time
	served   int     // tasks inside the backend
	finished int
	nextCut  int
}

// An event is the end of a task, or of its pause after a refusal.
type event struct {
	at      time.Duration
	refused bool
}

func simulate(phases []phase, procs, ceiling, fixed int, seed uint64) outcome {
	s := &simulation{r: rand.New(rand.NewPCG(seed, 0)), procs: procs, fixed: fixed, sizer: sizing.New(procs, ceiling)}
	for _, p := range phases {
		for end := s.now + p.length; s.now < end; {
			var o sizing.Observation
			if p.latency == nil {
				o = s.compute(p)
			} else {
				o = s.wait(p)
			}
			o.Held = 1 << 20
			s.successes += float64(o.Succeeded)
			s.meanRunning += float64(o.Running) * o.Elapsed.Seconds()
			s.sizer = s.sizer.Observe(o)
		}
	}
	s.atStartUp /= max(s.refusals, 1)
	s.meanRunning /= s.now.Seconds()
	s.successes /= s.now.Seconds()
	s.refusals /= s.now.Seconds()
	return s.outcome
}

func (s *simulation) limit() int {
	if s.fixed > 0 {
		return s.fixed
	}
	return s.sizer.Limit()
}

func (s *simulation) jitter(d time.Duration, by float64) time.Duration {
	return time.Duration(float64(d) * (1 + by*s.r.Float64()))
}

// compute covers one observation of CPU work, as a flow.
func (s *simulation) compute(p phase) sizing.Observation {
	s.events, s.served = nil, 0
	busy := s.limit() >= s.procs
	elapsed := s.jitter(s.sizer.Interval(), 0.2)
	if busy {
		elapsed += s.jitter(10*ms, 1) // the timer waits for a task to be preempted
	}
	noise := 0.15
	if p.contended {
		noise = 1.5
	}
	s.now += elapsed
	task := s.jitter(cpuTask, noise)
	if p.longTasks {
		task *= 40
	}
	done := (time.Duration(min(s.limit(), s.procs))*elapsed + time.Duration(s.r.Int64N(int64(task)))) / task
	return sizing.Observation{Elapsed: elapsed, Succeeded: uint64(done), Running: s.limit(), CoresBusy: busy}
}

// wait covers one observation of waiting work, task by task.
func (s *simulation) wait(p phase) sizing.Observation {
	elapsed, before := s.jitter(s.sizer.Interval(), 0.2), s.finished
	if p.inServer && s.r.IntN(30) == 0 {
		stall := s.jitter(ms, 2)
		for i := range s.events {
			s.events[i].at += stall
		}
	}
	end := s.now + elapsed
	for {
		for len(s.events) < s.limit() {
			s.attempt(p)
		}
		e := s.events[0]
		if e.at > end {
			break
		}
		s.now, s.events = e.at, s.events[1:]
		if e.refused {
			s.overloaded()
			s.attempt(p)
		} else {
			s.served--
			s.finished++
		}
	}
	s.now = end
	return sizing.Observation{Elapsed: elapsed, Succeeded: uint64(s.finished - before), Running: len(s.events), CoresBusy: p.inServer}
}

func (s *simulation) attempt(p phase) {
	e := event{at: s.now + s.jitter(p.latency(s.served+1, s.r), 0.1)}
	if p.refusesPast > 0 && s.served >= p.refusesPast {
		e = event{at: s.now + ms/2, refused: true}
		s.refusals++
		if s.now < startUp {
			s.atStartUp++
		}
	} else {
		s.served++
	}
	i, _ := slices.BinarySearchFunc(s.events, e, func(a, b event) int { return int(min(max(a.at-b.at, -1), 1)) })
	s.events = slices.Insert(s.events, i, e)
}

// overloaded cuts once a round, as the library does.
func (s *simulation) overloaded() {
	if s.finished >= s.nextCut {
		s.nextCut = s.finished + len(s.events) + 1
		s.sizer = s.sizer.Overloaded()
	}
}
