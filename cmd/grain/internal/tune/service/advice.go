package service

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
)

const (
	// leastQueue lets a service that is 80% busy refuse under 1 in 1,000 random
	// arrivals. The worst case is one worker, which by the M/M/1/K queue refuses
	// 0.2 × 0.8³³ of them. Room for as many as run would refuse a tenth at 45%.
	leastQueue = 32
	// longestStall is a pause, as for a collection, that the queue should ride out.
	longestStall = 100 * time.Millisecond
	// maxQueue bounds the memory of the requests that wait.
	maxQueue = 10_000
)

// queueFor returns how many requests should be allowed to wait.
func queueFor(knee curve.Point) int {
	return max(leastQueue, knee.Count, int(min(knee.Rate.Median*longestStall.Seconds(), maxQueue)))
}

func (s measuredService) advice(sound curve.Curve) report.Advice {
	knee, top := s.at(sound.Knee().Count), s.at(sound[len(sound)-1].Count)
	rate := func(step measuredStep) string {
		p := sound[slices.IndexFunc(sound, func(p curve.Point) bool { return p.Count == step.clients })]
		if s.longTailed() {
			return "about " + report.Format(p.Rate.Median, unitThroughput)
		}
		return report.Format(p.Rate.Median, unitThroughput)
	}
	queue := queueFor(sound.Knee())
	latency := func(step measuredStep, p float64) string { return curve.Nanos(step.Median(percentileUnit(p))) }
	figures := fmt.Sprintf("%s, with a median latency of %s and a p99 of %s", rate(knee), latency(knee, 50), latency(knee, 99))

	var failure string
	if onset, ok := s.onset(); ok {
		failure = fmt.Sprintf("Errors rose with the load at %d requests at once, where %s of them failed, so tune went no higher.", onset.clients, report.Format(100*onset.tally().share(), "%"))
	}
	var text string
	switch {
	case knee.clients < top.clients:
		text = fmt.Sprintf("Throughput stops rising at %d requests at once, where it is %s. Further requests only wait: at %d, throughput is %s and the median latency is %s. %s",
			knee.clients, figures, top.clients, rate(top), latency(top, 50), curve.Sentences(failure, fmt.Sprintf("Set the limit to %d.", knee.clients)))
	case failure != "":
		text = fmt.Sprintf("At a concurrency of %d, throughput is %s. %s Set the limit to %[1]d.", knee.clients, figures, failure)
	default:
		text = fmt.Sprintf("Throughput was still rising at %d requests at once, which is the most that tune tried. There it is %s. The service can take at least that many, and a higher --concurrency may find its limit.", knee.clients, figures)
	}
	return report.Advice{
		Topic:  s.name,
		Figure: fmt.Sprint(knee.clients, " at once"),
		Text: text + fmt.Sprintf(" A queue of %d absorbs bursts. A request waits in it for up to about %s, and is refused if the queue is full.",
			queue, curve.Nanos(1e9*float64(queue)/sound.Knee().Rate.Median)),
		Code: fmt.Sprintf("handler = grainhttp.Limit(handler, grain.NewLimiter(grain.Workers(%d), grain.Queue(%d)))", knee.clients, queue),
	}
}

// addQuota gives the advice for a service with a rate limit, and reports whether
// it has one. No limit on concurrency keeps to a rate, since latency varies.
func (s measuredService) addQuota(doc *report.Document) (workers int, limited bool) {
	rate, latency := s.quota.Median(unitThroughput), s.quota.Median(unitMean)
	switch {
	case curve.Positive(rate) && curve.Positive(latency):
		workers = int(min(math.Ceil(curve.Little(rate, latency)), maxQueue))
		option := fmt.Sprintf("grain.Rate(%.0f, time.Second)", rate)
		if rate < 10 {
			option = fmt.Sprintf("grain.Rate(%.0f, time.Minute)", 60*rate)
		}
		doc.Advice = append(doc.Advice, report.Advice{
			Topic: s.name, Figure: "a rate of " + report.Format(rate, unitThroughput),
			Text: fmt.Sprintf("The service has a rate limit. Once its burst is spent, it accepts about %s and refuses the rest. "+
				"When tune sent an even %s, the service refused %.0f of %.0f requests. Limit the rate in its callers, with one limiter that they all share. "+
				"At the measured latency, about %d requests will then run at once.",
				report.Format(s.quota.Median(unitAccepted), unitThroughput), report.Format(rate, unitThroughput), s.quota.Total(unitErrors), s.quota.Total(unitRequests), workers),
			Code: "limiter := grain.NewLimiter(" + option + ")",
		})
		doc.Tunings = append(doc.Tunings, report.Tuning{Name: s.name, Workers: workers})
		doc.Warnings = append(doc.Warnings, "the service has a rate limit, so the steps do not show its capacity, and a limit on concurrency alone will not keep to it")
	case s.quotaNote != "":
		doc.Advice = append(doc.Advice, report.Advice{
			Topic: s.name, Figure: "keep to its quota",
			Text: "The service has a quota: " + s.quotaNote + ". It counts over a longer time than tune can measure. " +
				"Look up the quota, and limit the rate in its callers to n requests in each period, with one limiter that they all share.",
			Code: "limiter := grain.NewLimiter(grain.Rate(n, period))",
		})
		doc.Warnings = append(doc.Warnings, "the service has a quota or a rate limit, which this run has used up, so no limit on concurrency is advised")
	default:
		return 0, false
	}
	doc.Method = append(doc.Method, quotaRule)
	return workers, true
}

// strayErrors warns of the errors that do not bound the limit.
func (s measuredService) strayErrors() []string {
	var sum tally
	var worst measuredStep
	onset, rose := s.onset()
	for _, step := range s.steps {
		if rose && step.clients >= onset.clients {
			break
		}
		sum = sum.plus(step.tally())
		if step.tally().errors > worst.tally().errors {
			worst = step
		}
	}
	if sum.errors <= 0 {
		return nil
	}
	text := fmt.Sprintf("%.0f of %.0f requests (%s) failed, but the load does not seem to be the cause, so they do not affect the advice",
		sum.errors, sum.requests, report.Format(100*sum.share(), "%"))
	if worst.causes != "" {
		text += fmt.Sprintf("; at concurrency %d: %s", worst.clients, worst.causes)
	}
	return []string{text}
}
