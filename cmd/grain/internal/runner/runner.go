// Package runner takes samples of cases, each in a new process, in interleaved
// rounds, and appends them to a results file. It knows nothing of what the
// cases mean.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// The kinds of note that a run leaves on a case that it gives up.
const (
	Skipped = "skipped"
	Failed  = "failed"
)

// Warning is the kind of note that is about the whole run.
const Warning = "warning"

// A Group is cases that are compared with each other. They stay together in
// each round, so that a drift of the machine affects them alike.
type Group struct {
	Name  string
	Cases []Case
}

// A Job is a run to be made.
type Job struct {
	Groups   []Group // the first case of the first is also the warm-up
	Schedule Schedule
	Seed     uint64 // of the order within each round

	// ChildArgs returns the arguments that make this program call Serve.
	ChildArgs func(group, name string) []string
	// Resources is asked before each sample.
	Resources func() Resources
	// Open is called after the first batch, for what more samples may settle.
	Open func() ([]Question, error)
}

// A Question is a result that is still in doubt.
type Question struct {
	Cases  []string // the names of the Key cases that it needs
	Urgent bool     // it gets a few rounds before any other, and may use the Schedule's Reserve
}

type run struct {
	Job
	out     *result.Writer
	meter   *progress.Meter
	start   time.Time
	shuffle *rand.Rand
	groups  [][]*tally
	all     []*tally
	groupOf map[*tally]string
	planned bool // the size of the second batch is known
	hurried bool // a Key case has lost samples to the time limit
	failed  int
	causes  []string // of lost cases, that the user has been told
}

func newRun(job Job) *run {
	r := &run{Job: job, start: time.Now(), shuffle: rand.New(rand.NewPCG(job.Seed, 0)), groupOf: map[*tally]string{}}
	for _, g := range job.Groups {
		var repeated []*tally
		for i := range g.Cases {
			t := &tally{Case: &g.Cases[i], limit: 1}
			if t.Priority != Once {
				t.limit = job.Schedule.Rounds
				repeated = append(repeated, t)
			}
			r.all, r.groupOf[t] = append(r.all, t), g.Name
		}
		r.groups = append(r.groups, repeated)
	}
	return r
}

// Estimate returns about how long Run will take.
func (j Job) Estimate() time.Duration { return newRun(j).timeLeft() }

// Run takes the samples, and returns how many cases failed. A case that fails
// or is skipped gets a note and no further samples. The error is that of ctx
// or of writing to out.
func (j Job) Run(ctx context.Context, out *result.Writer, meter *progress.Meter) (failed int, err error) {
	r := newRun(j)
	r.out, r.meter = out, meter
	defer meter.Clear()
	err = r.takeAll(ctx)
	return r.failed, err
}

func (r *run) takeAll(ctx context.Context) error {
	if first := r.all[0]; r.Resources().lacks(first.Case) == "" {
		r.meter.Update("warming up", r.timeLeft())
		_, _ = r.sample(ctx, first) // a fault will show again in round 1
	}
	if err := r.takeRounds(ctx, 1, r.Schedule.Rounds); err != nil {
		return err
	}
	urgent, open, err := r.openQuestions()
	if err != nil {
		return err
	}
	r.planned = true
	left := func() time.Duration { return r.Schedule.Budget - time.Since(r.start) - r.timeLeft() }
	brief := r.Schedule
	brief.MoreRounds = min(brief.MoreRounds, urgentRounds)
	brief.planSecondBatch(urgent, left()+r.Schedule.Reserve)
	r.Schedule.planSecondBatch(open, left())
	if err := r.takeRounds(ctx, r.Schedule.Rounds+1, r.Schedule.Rounds+r.Schedule.MoreRounds); err != nil {
		return err
	}
	// The longest come last, where an impatient user loses the least.
	once := slices.DeleteFunc(slices.Clone(r.all), func(t *tally) bool { return t.Priority != Once || t.dropped })
	slices.SortStableFunc(once, func(a, b *tally) int { return cmp.Compare(a.Cost, b.Cost) })
	return r.takeRound(ctx, r.Schedule.Rounds+r.Schedule.MoreRounds+1, "single samples", once)
}

func (r *run) takeRounds(ctx context.Context, first, last int) error {
	for round := first; round <= last; round++ {
		var order []*tally
		for _, g := range r.shuffle.Perm(len(r.groups)) {
			for _, i := range r.shuffle.Perm(len(r.groups[g])) {
				if t := r.groups[g][i]; t.samples == round-1 && t.remaining(r.Schedule) > 0 {
					order = append(order, t)
				}
			}
		}
		stage := fmt.Sprintf("round %d of %d", round, last)
		if r.planned {
			stage = fmt.Sprintf("round %d, for results still in doubt", round)
		}
		if err := r.takeRound(ctx, round, stage, order); err != nil {
			return err
		}
	}
	return nil
}

// keepToLimit gives up samples that the time limit has no room for.
func (r *run) keepToLimit() error {
	for _, t := range r.Schedule.shed(r.all, r.Schedule.Limit-time.Since(r.start)) {
		var err error
		if t.limit == 0 {
			err = r.drop(t, Skipped, "would not end within the run's time limit; run its experiment alone")
		}
		if err == nil && t.Priority == Key && !r.planned && !r.hurried {
			r.hurried = true
			const text = "this machine is too slow or too busy for the run's time limit, so the longest cases got fewer samples; run fewer experiments at a time"
			r.meter.Printf("%s: %s", Warning, text)
			err = r.out.Note(result.Note{Kind: Warning, Text: text})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) takeRound(ctx context.Context, round int, stage string, order []*tally) error {
	if len(order) == 0 {
		return ctx.Err()
	}
	if err := r.out.Round(round); err != nil {
		return err
	}
	for _, t := range order {
		// In the first two rounds the costs are guesses, or may be bad luck.
		if round > 2 || time.Since(r.start) > r.Schedule.Limit {
			if err := r.keepToLimit(); err != nil {
				return err
			}
		}
		if t.remaining(r.Schedule) == 0 {
			continue
		}
		r.meter.Update(stage+": "+r.groupOf[t], r.timeLeft())
		if err := r.take(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// take records one sample of a case, or the reason why there is none.
func (r *run) take(ctx context.Context, t *tally) error {
	if lack := r.Resources().lacks(t.Case); lack != "" {
		return r.drop(t, Skipped, lack)
	}
	if t.Serial != nil && t.want == nil {
		t.want = new(t.Serial())
	}
	start := time.Now()
	s, err := r.sample(ctx, t)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil && t.want != nil && s.Checksum != *t.want {
		err = fmt.Errorf("its checksum is %#x but a plain loop gives %#x, so it did not do the same work", s.Checksum, *t.want)
	}
	if err != nil {
		r.failed++
		return r.drop(t, Failed, err.Error())
	}
	t.record(time.Since(start))
	if s.Twin != nil {
		err = r.out.Add(t.Twin, s.Twin.Iterations, s.Twin.Values...)
	}
	return errors.Join(err, r.out.Add(t.Name, s.Iterations, s.Values...))
}

func (r *run) sample(ctx context.Context, t *tally) (probe.Sample, error) {
	return sampleInChild(ctx, r.ChildArgs(r.groupOf[t], t.Name), r.Schedule.Patience+30*max(t.Cost, t.cost()))
}

func (r *run) drop(t *tally, kind, reason string) error {
	t.dropped = true
	note := result.Note{Kind: kind, Name: t.Name, Text: reason}
	if cause := Cause(note); !slices.Contains(r.causes, cause) {
		r.causes = append(r.causes, cause)
		r.meter.Printf("%s %s: %s", kind, t.Name, reason)
	}
	return r.out.Note(note)
}

// Cause returns what the notes on cases that were lost in the same way have in
// common: all but their numbers.
func Cause(n result.Note) string { return n.Kind + ": " + quantity.ReplaceAllString(n.Text, "") }

var quantity = regexp.MustCompile(`\d[\w.,]*( [kMGT]?B)?`)

// openQuestions returns the open questions whose cases have had every round so
// far. The urgent ones are in both lists.
func (r *run) openQuestions() (urgent, all [][]*tally, err error) {
	open, err := r.Open()
	for _, q := range open {
		cases := slices.DeleteFunc(slices.Clone(r.all), func(t *tally) bool { return !slices.ContainsFunc(q.Cases, t.Measures) })
		if slices.ContainsFunc(cases, func(t *tally) bool { return t.dropped || t.samples < r.Schedule.Rounds }) {
			continue
		}
		if all = append(all, cases); q.Urgent {
			urgent = append(urgent, cases)
		}
	}
	return urgent, all, err
}

// timeLeft adds up the samples that are due. Until the second batch is planned
// it guesses that one key case in five will be in it.
func (r *run) timeLeft() time.Duration {
	var due, keyRound time.Duration
	for _, t := range r.all {
		due += time.Duration(t.remaining(r.Schedule)) * t.cost()
		if t.Priority == Key && !t.dropped {
			keyRound += t.cost()
		}
	}
	if r.planned {
		return due
	}
	spare := max(0, r.Schedule.Budget-time.Since(r.start)-due)
	return due + min(spare, keyRound*time.Duration(r.Schedule.MoreRounds)/5)
}
