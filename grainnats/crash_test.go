package grainnats_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// startCluster starts three server processes, and returns them by name with
// their URLs once they can hold three replicas.
func startCluster(t *testing.T, config string) (nodes map[string]child, urls map[string]string) {
	// A node must be given a route, and the first has no peer yet. Its route
	// is a port that says nothing, so that no port need be picked in advance.
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { silent.Close() })
	seed := silent.Addr().String()
	nodes, urls = map[string]child{}, map[string]string{}
	for i, name := range []string{"a", "b", "c"} {
		nodes[name] = start(t, nil, "node", name, t.TempDir(), seed, config)
		url, route, started := strings.Cut(receive(t, nodes[name].lines), " ")
		if !started {
			t.Fatalf("server %s did not start", name)
		}
		if urls[name] = url; i == 0 {
			seed = route
		}
	}
	ask(t, connect(t, urls["a"]), func(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
		return js.CreateStream(ctx, jetstream.StreamConfig{Name: "PROBE", Replicas: 3})
	})
	return nodes, urls
}

// It is not parallel: its interrupted items run alone, and so would wait for those of other tests.
func TestClusterLosesItsLeader(t *testing.T) {
	nodes, urls := startCluster(t, "")
	nc := connect(t, urls["a"]+","+urls["b"]+","+urls["c"])
	q := open[int](t, nc, grainnats.Replicas(3), grainnats.AckWait(2*time.Second), grainnats.Attempts(1))
	for _, name := range []string{itemStream, historyStream} {
		if n := stream(t, nc, name).CachedInfo().Config.Replicas; n != 3 {
			t.Fatalf("%s has %d replicas", name, n)
		}
	}
	var leader string
	await(t, "the queue has a leader", func() bool {
		leader = stream(t, nc, itemStream).CachedInfo().Cluster.Leader
		return leader != ""
	})

	// One worker and the producer are connected to the server that will die.
	var done tally
	doomed := open[int](t, connect(t, urls[leader]), grainnats.Attempts(1))
	work(t, doomed, done.run)
	work(t, q, done.run)
	const n, batch = 3000, 50
	for items := range slices.Chunk(upTo(n), batch) {
		if items[0] == n/3 {
			go nodes[leader].kill()
		}
		// A starved cluster may take longer to elect than Submit waits.
		await(t, "Submit succeeds", func() bool {
			err := doomed.Submit(t.Context(), items...)
			if err != nil {
				t.Log(err)
			}
			return err == nil
		})
	}
	receive(t, nodes[leader].lines)
	submit(t, q, n) // certainly after the death
	await(t, "every item is done", func() bool { return len(done.distinct()) > n })
	awaitEmpty(t, nc)
	wantUpTo(t, done.distinct(), n+1)
	if list := failures(t, q); len(list) > 0 {
		t.Errorf("%d items were given up, the first with %q", len(list), list[0].Error)
	}
}

// A server that is starting says for a moment that the consumer is not there. Here that is so.
func TestWorkDoubtsAClusterThatFindsNoQueue(t *testing.T) {
	t.Parallel()
	_, urls := startCluster(t, "")
	nc := connect(t, urls["a"])
	q := open[int](t, nc, grainnats.Replicas(3))
	var done tally
	work(t, q, done.run)
	submit(t, q, 0)
	awaitEmpty(t, nc)

	lookUps := must(nc.SubscribeSync("$JS.API.CONSUMER.INFO.>"))
	check(must(jetstream.New(nc)).DeleteConsumer(t.Context(), itemStream, "workers"))
	for range 2 {
		must(lookUps.NextMsg(patience))
	}
	submit(t, open[int](t, nc), 1)
	awaitEmpty(t, nc)
	wantUpTo(t, done.distinct(), 2)
}

func TestWorkerIsKilled(t *testing.T) { // not parallel, as its items run alone
	const n = 3000
	url := listen(t).ClientURL()
	nc := connect(t, url)
	// Even with one attempt, an item is not charged for another's crash.
	q := open[int](t, nc, grainnats.AckWait(time.Second), grainnats.Attempts(1))
	submit(t, q, upTo(n)...)

	var done tally
	worker := start(t, &done, "worker", url, "32", "5ms")
	await(t, "a third is done", func() bool { return done.runs() >= n/3 })
	worker.kill()
	t.Logf("killed after %d items, holding %d", done.runs(), consumer(t, nc).CachedInfo().NumAckPending)

	drain(t, nc, q, done.run)
	wantUpTo(t, done.distinct(), n)
}

func TestEmbeddedServerIsKilledAfterSubmit(t *testing.T) {
	t.Parallel()
	const n = 300
	dir := t.TempDir()
	receive(t, start(t, nil, "producer", dir, strconv.Itoa(n)).lines)

	nc := embed(t, dir).Conn()
	var done tally
	drain(t, nc, open[int](t, nc), done.run)
	wantUpTo(t, done.distinct(), n)
}

// outlive restarts a victim until one has emptied the queue, and returns how many died.
func outlive(t *testing.T, done *tally, args ...string) int {
	for deaths := range 20 {
		victim := start(t, done, "victim", args...)
		if receive(t, victim.lines) == "empty" {
			victim.kill()
			return deaths
		}
	}
	t.Fatal("the poison is never given up")
	return 0
}

// The other items take longer than the poison, so they die with it when they run beside it.
func TestItemKillsItsWorker(t *testing.T) {
	t.Parallel()
	const n = 4
	for _, attempts := range []int{1, 2, 4} {
		for _, where := range []string{"remote", "embedded"} {
			t.Run(fmt.Sprint(where, attempts), func(t *testing.T) {
				t.Parallel()
				place := t.TempDir()
				if where == "remote" {
					place = listen(t).ClientURL()
				}
				nc, done := connectTo(where, place)
				submit(t, open[int](t, nc, grainnats.AckWait(300*time.Millisecond)), upTo(n)...)
				done()

				var ran tally
				runs := max(attempts, 2) // only a crash while it ran alone is its last
				if deaths := outlive(t, &ran, where, place, strconv.Itoa(attempts)); deaths != runs {
					t.Errorf("%d workers died, want %d", deaths, runs)
				}
				nc, done = connectTo(where, place)
				defer done()
				list := failures(t, open[int](t, nc))
				if len(list) != 1 || list[0].Item != poison || list[0].Attempts != runs || !strings.Contains(list[0].Error, "worker died") {
					t.Errorf("failures = %+v, want only the poison", list)
				}
				ran.add(poison)
				wantUpTo(t, ran.distinct(), n)
			})
		}
	}
}

// A worker that fetches an item and vanishes may not have run it.
func TestFetchedItemKeepsItsAttempts(t *testing.T) {
	t.Parallel()
	nc := newConn(t)
	q := open[int](t, nc, grainnats.Attempts(3), noBackoff, neverExpire)
	submit(t, q, 0)
	check(must(consumer(t, nc).Next()).Nak())
	var tried tally
	drain(t, nc, q, func(ctx context.Context, _ int) error { tried.add(grain.Attempt(ctx)); return errBoom })
	wantItems(t, tried.inOrder(), 1, 2, 3)
}

// This test is not parallel, since an item that runs alone stops all others in the process.
func TestItemThatWasCutShortRunsAlone(t *testing.T) {
	nc := newConn(t)
	q, other := open[int](t, nc, grainnats.Attempts(2), neverExpire), must(grainnats.Open[int](t.Context(), nc, "other"))
	submit(t, q, 0)
	check(must(consumer(t, nc).Next()).Nak())

	// The other queue's items want the one slot that the lone item needs.
	l := grain.NewLimiter(grain.Workers(1))
	var others tally
	work(t, other, others.run, grain.Within(l))
	drain(t, nc, q, func(ctx context.Context, _ int) error {
		submit(t, other, 1)
		await(t, "the other item has come up", func() bool { return l.Stats().Succeeded > 0 })
		if others.runs() > 0 {
			t.Error("another queue's item ran beside it")
		}
		return l.Do(ctx, func(context.Context) error { return nil })
	})
	await(t, "the other item has run", func() bool { return others.runs() == 1 })
}
