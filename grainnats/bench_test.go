package grainnats_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// BenchmarkNoOp empties a queue of items that take no work, with Work and with
// a plain JetStream consumer, alternately. The time runs until the
// server has removed the last item.
func BenchmarkNoOp(b *testing.B) {
	b.Run("loopback", func(b *testing.B) { compareNoOp(b, newConn(b), 100_000) })
	b.Run("embedded", func(b *testing.B) { compareNoOp(b, embed(b, b.TempDir()).Conn(), 2000) })
}

func compareNoOp(b *testing.B, nc *nats.Conn, n int) {
	q := open[int](b, nc)
	byConsume := func() (stop func()) {
		return must(consumer(b, nc).Consume(func(msg jetstream.Msg) {
			var item int
			check(json.Unmarshal(msg.Data(), &item))
			check(msg.Ack())
		})).Stop
	}
	byWork := func() (stop func()) { return work(b, q, func(context.Context, int) error { return nil }) }

	var submitting time.Duration
	timeToEmpty := func(consume func() (stop func())) time.Duration {
		start := time.Now()
		submit(b, q, upTo(n)...)
		submitting += time.Since(start)
		start = time.Now()
		defer consume()()
		awaitEmpty(b, nc)
		return time.Since(start)
	}
	var plain, grain time.Duration
	for b.Loop() {
		// Mirrored, so that a drift in the machine's speed favours neither.
		plain += timeToEmpty(byConsume)
		grain += timeToEmpty(byWork)
		grain += timeToEmpty(byWork)
		plain += timeToEmpty(byConsume)
	}
	items := float64(2 * n * b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(2*items/submitting.Seconds(), "submit-items/s")
	b.ReportMetric(items/plain.Seconds(), "plain-items/s")
	b.ReportMetric(items/grain.Seconds(), "work-items/s")
	b.ReportMetric(plain.Seconds()/grain.Seconds(), "work/plain")
}

// BenchmarkProcesses gives the same items, each a wait of 20 ms, to one worker
// process and to four, each with Workers(16).
func BenchmarkProcesses(b *testing.B) {
	const n = 3200
	url := listen(b).ClientURL()
	nc := connect(b, url)
	q := open[int](b, nc)
	timeWith := func(processes int) time.Duration {
		var done tally
		for range processes {
			worker := start(b, &done, "worker", url, "16", "20ms")
			defer worker.kill()
			receive(b, worker.lines)
		}
		start := time.Now()
		submit(b, q, upTo(n)...)
		await(b, fmt.Sprint(n, " items are done"), func() bool { return done.runs() >= n })
		awaitEmpty(b, nc)
		return time.Since(start)
	}
	var one, four time.Duration
	for b.Loop() {
		one += timeWith(1)
		four += timeWith(4)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(n*b.N)/one.Seconds(), "one-items/s")
	b.ReportMetric(float64(n*b.N)/four.Seconds(), "four-items/s")
	b.ReportMetric(one.Seconds()/four.Seconds(), "four/one")
}
