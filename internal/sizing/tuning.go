package sizing

import "time"

// LongestTick is how seldom a clock may tick, as on Windows.
const LongestTick = 16 * time.Millisecond

// tuning has every figure that the controller goes by. Nothing changes it.
var tuning = struct {
	ceiling int // unless there are more processors

	// A loop of longLoop items starts with narrowStart workers, or as few as
	// leave roundsPerDoubling rounds of work for each round that the ramp takes.
	longLoop, narrowStart, roundsPerDoubling int

	// Trials multiply or divide the limit by a step. It is squared after a win and
	// rooted after a loss, and the search turns or ends below the finest.
	finestStep, longestStep float64

	// Throughput follows the limit to some power: 1 while workers add all they can,
	// 0 on a plateau. More workers must reach gainPower.
	// Fewer win up to lossPower, if they keep leastShare of the best
	// throughput. From linearPower on, nothing better lies between the two limits.
	gainPower, lossPower, linearPower, leastShare float64

	// Standard errors by which a difference is likely, clearly and surely more than luck.
	// The last is for tests that are repeated after every sample.
	likely, clearly, surely float64

	// A window has leastSamples, outlasts the scheduler's hiccups, and ends after mostRounds however noisy it is.
	leastSamples, mostRounds float64
	leastWindow              time.Duration

	// Rests, in rounds, double for as long as trials find nothing. Below the ceiling
	// they end within longestRest, so that a recovery is noticed.
	shortRest, longRest int
	longestRest         time.Duration

	change     float64 // latency that moves by this factor means that the work or the backend has changed
	rareErrors float64 // up to this share, errors are not worth a trial
	nearlyAll  float64 // from this share, refusals are an outage

	memory      time.Duration // how long evidence lasts that nothing renews
	stall       time.Duration // a lowered limit doubles when nothing has finished for this long,
	stallRounds time.Duration // and for this many rounds
	longestGap  time.Duration // between the tries of tasks that are refused again and again

	prompt time.Duration // a goroutine that waits longer for a processor is late
	// The gate is read again after a nap, which doubles while nothing changes. Trials
	// of one more worker have a pause, which doubles too.
	shortNap, longNap, shortPause, longPause time.Duration
	calm                                     time.Duration // a gate that has held nothing back for this long opens

	crowd     int           // tasks for each processor, from which a limiter that holds nobody back takes one late probe for evidence
	nesting   int64         // times the ceiling, for calls that nest
	starving  time.Duration // leaves time for a task of Run to get a processor within a second
	brief     time.Duration // tasks this short have not waited for anything but the collector
	swamp     int           // runnable goroutines for each worker, from which no trial can tell
	nearLimit float64       // the share of GOMEMLIMIT from which no worker is added
}{
	ceiling:  64,
	longLoop: 1000, narrowStart: 8, roundsPerDoubling: 5,
	finestStep: 1.1, longestStep: 2,
	gainPower: 0.4, lossPower: 0.25, linearPower: 0.8, leastShare: 0.9,
	likely: 2, clearly: 3, surely: 6,
	leastSamples: 4, mostRounds: 8, leastWindow: 10 * time.Millisecond,
	shortRest: 16, longRest: 512, longestRest: 2 * time.Second,
	change: 1.7, rareErrors: 0.02, nearlyAll: 0.85,
	memory: 5 * time.Second, stall: time.Second, stallRounds: 4, longestGap: 25 * time.Millisecond,
	prompt:   200 * time.Microsecond,
	shortNap: time.Millisecond, longNap: 8 * time.Millisecond, shortPause: 20 * time.Millisecond, longPause: time.Second,
	calm:  100 * time.Millisecond,
	crowd: 6, nesting: 4, starving: 600 * time.Millisecond,
	brief: 500 * time.Microsecond, swamp: 8, nearLimit: 0.75,
}

// Reasons for a change of the limit, as users see them.
const (
	whyExpired     = "the evidence for a lower limit is old"
	whyStalled     = "no task has finished for a while"
	whyStarved     = "a task has waited too long to start"
	whyRefused     = "a backend refused work"
	whyFailed      = "trying fewer: tasks fail"
	whyFailAnyway  = "tasks fail as often with fewer workers"
	whyRecovered   = "the backend serves again"
	whySlows       = "trying fewer: tasks take longer in a crowd"
	whyFewer       = "trying fewer"
	whyMore        = "trying more"
	whyMoreUseless = "more workers did no better"
	whyFewerWorse  = "fewer workers did worse"
	whyPaused      = "a pause cut the trial short"
	whyBrief       = "tasks are quick"
	whyOutside     = "tasks run outside Go, and may compute there"
	whyProcs       = "GOMAXPROCS has changed"
	whyComputing   = "tasks wait for a processor"
	whyFull        = "the heap is near GOMEMLIMIT"
	whyRoom        = "the process has room again"
)
