package experiment

import (
	"sync"
	"sync/atomic"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/internal/workload"
)

const (
	bufferSenders = 100_000
	droppedShare  = "dropped-%"

	bufferNone     = "Buffer/room=0/shape=goroutine"
	bufferTenth    = "Buffer/room=10000/shape=goroutine"
	bufferFull     = "Buffer/room=100000/shape=goroutine"
	bufferDropping = "Buffer/room=10000/shape=goroutine/send=non-blocking"
)

var bufferRows = []struct {
	name, label string
	room        int
	spread      spread
}{
	{bufferNone, "unbuffered", 0, goroutineEach},
	{bufferTenth, "room for N/10", bufferSenders / 10, goroutineEach},
	{bufferFull, "room for N", bufferSenders, goroutineEach},
	{bufferDropping, "room for N/10, non-blocking", bufferSenders / 10, goroutineEach},
	{"Buffer/room=100000/shape=" + forKey, forKey + ", room for N", bufferSenders, withGrainFor},
}

// C's ms and MB allocated.
var (
	bufferTimes     = published[string]{bufferNone: 387, bufferTenth: 128, bufferFull: 89.4}
	bufferAllocated = published[string]{bufferNone: 62.3, bufferTenth: 56.1, bufferFull: 54.7}
)

func buffer(Plan) *experiment {
	e := &experiment{
		name:     "buffer",
		title:    "Channel buffers",
		question: "How much does a channel's buffer matter when 100,000 goroutines send on it?",
		method: []string{"100,000 goroutines each sleep 1 µs and send, as in the scale experiment, while one receiver runs. The non-blocking send gives up when the buffer is full. " +
			"The values that it drops are counted, and are added to the checksum separately."},
		show: showBuffer,
	}
	for _, r := range bufferRows {
		e.add(runner.Case{
			Name: r.name, Cost: startCost + naps(bufferSenders).cost(), Memory: bufferSenders * goroutineBytes,
			Serial:  tasks{n: bufferSenders, task: workload.Add}.sum,
			Measure: func() (probe.Sample, error) { return sendThrough(r.room, r.spread, r.name == bufferDropping), nil },
		})
	}
	e.claim("buffers-help", "C", "A channel with room for every send is over twice as fast as an unbuffered one.", timeRatio("the buffered channel is {} as fast", bufferNone, bufferFull).Above(2))
	return e
}

func sendThrough(room int, s spread, mayDrop bool) probe.Sample {
	var received uint64
	var drops, dropped atomic.Uint64
	sample := probe.Once(func() {
		var senders, receiver sync.WaitGroup
		answers := make(chan uint64, room)
		receiver.Go(func() {
			for answer := range answers {
				received += answer
			}
		})
		senders.Add(bufferSenders)
		s(func(i int) {
			defer senders.Done()
			answer := nap(i)
			if !mayDrop {
				answers <- answer
				return
			}
			select {
			case answers <- answer:
			default:
				drops.Add(1)
				dropped.Add(answer)
			}
		})(bufferSenders)
		senders.Wait()
		close(answers)
		receiver.Wait()
	})
	sample.Checksum = received + dropped.Load()
	sample.Add(100*float64(drops.Load())/bufferSenders, droppedShare)
	return sample
}

func showBuffer(v *view) {
	ours, theirs := report.Series{Name: "wall time"}, report.Series{Name: "wall time", Style: report.Published}
	v.table("100,000 senders", "channel", "time", "article C", "allocated", "article C", "dropped")
	for _, r := range bufferRows {
		v.row(r.name, r.label, v.cell(r.name, probe.Time), bufferTimes.cell(r.name, "ms"), v.cell(r.name, probe.Bytes), bufferAllocated.cell(r.name, "MB"), v.cell(r.name, droppedShare))
		ours.Points = append(ours.Points, v.bar(r.label, r.name, probe.Time))
		theirs.Points = append(theirs.Points, report.Point{Label: r.label, Y: bufferTimes.at(r.name).Scale(1e6)})
	}
	v.bars("Wall time, by buffer", linear("wall time", "ns"), ours, theirs)

	full := v.compare(bufferFull, bufferNone)
	v.note(sentence("A channel with room for every send %s an unbuffered one. In article C it was 4.3 times as fast.", full),
		when(v.plan.Procs < 8, sentence("At most %d senders contend for the channel at once here, where the article had 8.", v.plan.Procs)))
	rule := "Size a buffer for the burst that it must absorb, not for speed."
	if full.outcome == better && v.over(full.factor, 2) {
		rule = "Give a channel with many senders room for their burst."
	}
	v.asides = append(v.asides, advise("What a channel's buffer saves per send", full.saving(bufferSenders).headline(), sentence("With 100K senders, a buffered channel %s an unbuffered one.", full), rule))
}
