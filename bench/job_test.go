package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

func TestWrongResultsAreCaught(t *testing.T) {
	const n = 3000
	for name, c := range map[string]struct {
		source jobSource
		run    func(*job) error
	}{
		"skipped item":   {slotJobs(addTask, n), func(j *job) error { return j.loop(1, n) }},
		"wrong order":    {slotJobs(shaTask, n), func(j *job) error { defer slices.Reverse(j.out); return j.loop(0, n) }},
		"wrong sum":      {sumJobs(addTask, n), func(j *job) (err error) { j.total, err = j.sum(j.ctx, 0, n-1); return err }},
		"stopped early":  {slotlessJobs(n), func(j *job) error { return j.loop(0, n/2) }},
		"repeated items": {slotlessJobs(n), func(j *job) error { return errors.Join(j.loop(0, n), j.loop(0, 1)) }},
	} {
		size := sizes{quick: true}
		s := &section{name: "s", rounds: 1, rows: []*row{newRow("r", size.perTask(c.source), runner{name: name, run: c.run})}}
		if err := s.measure(size); err == nil || !strings.Contains(err.Error(), "s/r: "+name+": wrong results") {
			t.Errorf("%s: got error %v", name, err)
		}
	}
}

func TestLoadFigures(t *testing.T) {
	for _, f := range forms {
		synctest.Test(t, func(t *testing.T) {
			// Four workers on two slots: half of them wait in the backend's queue.
			l := load{endless, time.Second + time.Millisecond, workload.Queueing(2, 10*time.Millisecond)}
			s, err := f.measure(l, 8, grain.Workers(4))
			if err != nil || math.Abs(s[successRate]-200) > 1 || math.Abs(s[meanRunning]-4) > 0.01 || s[refusals] != 0 {
				t.Errorf("%s: got %v, %v; want 200 successes a second with 4 running", f.name, s, err)
			}
		})
	}
}

func TestRefusedCallsAreCountedAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		everyFifth := func(context.Context) error {
			time.Sleep(time.Millisecond)
			if calls++; calls%5 == 1 {
				return workload.ErrRefused
			}
			return nil
		}
		s, err := forms[0].measure(load{40, time.Minute, everyFifth}, 1, grain.Workers(1))
		if err != nil || s[refusals] != 20 || s[jobTime] != 50 {
			t.Errorf("got %v, %v; want 20%% refused in 50 ms", s, err)
		}
	})
}

func TestUnfinishedLoadIsCaught(t *testing.T) {
	idle := form{"idle", func(*job, int, ...grain.Option) error { return nil }}
	if _, err := idle.measure(load{10, time.Minute, workload.Sleeping(0)}, 1); err == nil {
		t.Error("a form that ran nothing passed")
	}
}
