package conformance

// A self-sized limit over the life of a service, whose requests come when they like.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

type request = func(ctx context.Context) error

// A service runs requests under one long-lived limit, until the test ends. Its serve
// returns once the request has run, or with an error if it was turned away.
type service struct {
	name  string
	sheds bool // accepts Queue and MaxWait
	open  func(t *testing.T, opts ...grain.Option) (serve func(request) error)
}

// awaited turns a way to start a request into one that waits for it too.
func awaited(start func(request) error) func(request) error {
	return func(r request) error {
		done := make(chan struct{})
		err := start(func(ctx context.Context) error {
			defer close(done)
			return r(ctx)
		})
		if err == nil {
			<-done
		}
		return err
	}
}

func runRequest(ctx context.Context, r *request) error { return (*r)(ctx) }

func serveByPool(t *testing.T, p *grain.Pool[*request]) func(request) error {
	t.Cleanup(func() { wantErr(t, p.Close(context.Background()), nil) })
	return awaited(func(r request) error { return p.Submit(t.Context(), &r) })
}

// serveByCall has one call take the requests from a stream.
func serveByCall(t *testing.T, call func(ctx context.Context, in grain.Stream[*request]) error) func(request) error {
	in := make(chan *request)
	ended := begin(func() error { return call(context.Background(), grain.FromChan(in)) })
	t.Cleanup(func() {
		close(in)
		wantNilOr(t, (<-ended).err, errBoom)
	})
	return awaited(func(r request) error {
		in <- &r
		return nil
	})
}

// turnedAway drops the errors of requests that ran, which all fail with errBoom.
func turnedAway(err error) error {
	if errors.Is(err, errBoom) {
		return nil
	}
	return err
}

var services = []service{
	{"Limiter", true, func(t *testing.T, opts ...grain.Option) func(request) error {
		l := grain.NewLimiter(opts...)
		return func(r request) error { return turnedAway(l.Do(t.Context(), r)) }
	}},
	{"ForWithin", false, func(t *testing.T, opts ...grain.Option) func(request) error {
		within := grain.Within(grain.NewLimiter(opts...))
		return func(r request) error {
			return turnedAway(grain.For(t.Context(), 1, func(ctx context.Context, _ int) error { return r(ctx) }, within))
		}
	}},
	{"Pool", true, func(t *testing.T, opts ...grain.Option) func(request) error {
		return serveByPool(t, grain.NewPool(runRequest, func(*request, error) {}, opts...))
	}},
	{"KeyedPool", true, func(t *testing.T, opts ...grain.Option) func(request) error {
		return serveByPool(t, grain.NewKeyedPool(func(r *request) *request { return r }, runRequest, func(*request, error) {}, opts...))
	}},
	{"Run", false, func(t *testing.T, opts ...grain.Option) func(request) error {
		return serveByCall(t, func(ctx context.Context, in grain.Stream[*request]) error {
			return grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
				return in(ctx, func(r *request) bool {
					g.Go(*r)
					return true
				})
			}, append(opts, grain.KeepGoing())...)
		})
	}},
	{"Pipe", false, func(t *testing.T, opts ...grain.Option) func(request) error {
		return serveByCall(t, func(ctx context.Context, in grain.Stream[*request]) error {
			return grain.Pipe(in, func(ctx context.Context, r *request) (struct{}, error) {
				return struct{}{}, runRequest(ctx, r)
			}, append(opts, grain.KeepGoing())...)(ctx, func(struct{}) bool { return true })
		})
	}},
}

func simulateServices(t *testing.T, mustShed bool, test func(t *testing.T, s service, d *dice)) {
	for _, s := range services {
		if s.sheds || !mustShed {
			simulate(t, s.name, func(t *testing.T, d *dice) { test(t, s, d) })
		}
	}
}

// traffic sends n requests at random times, that far apart on average.
// It returns the share that was refused, and the longest wait of the others.
func traffic(t *testing.T, serve func(request) error, d *dice, n int, apart time.Duration, r request) (refused float64, longest time.Duration) {
	var (
		clients sync.WaitGroup
		waits   journal[time.Duration]
	)
	for range n {
		time.Sleep(d.exponential(apart))
		sent := time.Now()
		clients.Go(func() {
			wantNilOr(t, serve(func(ctx context.Context) error {
				waits.add(time.Since(sent))
				return r(ctx)
			}), grain.ErrFull)
		})
	}
	clients.Wait()
	return 1 - float64(len(waits.list()))/float64(n), slices.Max(waits.list())
}

// backlog has that many clients send n requests in all, as fast as they are served.
func backlog(t *testing.T, serve func(request) error, many, n int, r request) time.Duration {
	var (
		clients sync.WaitGroup
		sent    atomic.Int64
	)
	start := time.Now()
	for range many {
		clients.Go(func() {
			for sent.Add(1) <= int64(n) {
				wantEqual(t, "error", serve(r), nil)
			}
		})
	}
	clients.Wait()
	return time.Since(start)
}

// eachHealthyLoad runs test with 2 to 10 requests in flight, at a handler that only waits.
func eachHealthyLoad(t *testing.T, mustShed bool, test func(t *testing.T, s service, d *dice, apart, takes time.Duration, handler request)) {
	for _, takes := range []time.Duration{30 * ms, 700 * ms, 20 * time.Second} {
		t.Run(fmt.Sprint(takes), func(t *testing.T) {
			simulateServices(t, mustShed, func(t *testing.T, s service, d *dice) {
				vary := []func(time.Duration) time.Duration{d.around, d.exponential}[d.between(0, 1)]
				test(t, s, d, takes/time.Duration(d.between(2, 10)), takes, func(context.Context) error {
					time.Sleep(vary(takes))
					return nil
				})
			})
		})
	}
}

func TestHealthyServiceRefusesNobody(t *testing.T) {
	eachHealthyLoad(t, true, func(t *testing.T, s service, d *dice, apart, takes time.Duration, handler request) {
		opts := []grain.Option{grain.MaxWait(20 * ms)}
		if s.name != "Limiter" {
			opts = append(opts, grain.Queue(0)) // or a pool would take all into its queue
		}
		refused, _ := traffic(t, s.open(t, opts...), d, 2000, apart, handler)
		t.Logf("%d in flight: %.2f%% refused", takes/apart, 100*refused)
		if refused >= 0.001 {
			t.Errorf("%.2f%% refused, want under 0.1%%", 100*refused)
		}
	})
}

func TestHealthyServiceMakesNobodyWait(t *testing.T) {
	eachHealthyLoad(t, false, func(t *testing.T, s service, d *dice, apart, takes time.Duration, handler request) {
		_, longest := traffic(t, s.open(t), d, 1000, apart, handler)
		t.Logf("%d in flight: the longest wait was %v", takes/apart, longest)
		wantAtMost(t, "longest wait", longest, takes/10)
	})
}

func sleepFor(d time.Duration) request {
	return func(ctx context.Context) error { return pause(ctx, d) }
}

// Slower answers at the same light load are no sign of overload, nor is a crowd after quiet hours.
func TestServiceThatIsNotOverloadedMakesNobodyWaitWhenItsLoadChanges(t *testing.T) {
	simulateServices(t, false, func(t *testing.T, s service, d *dice) {
		serve := s.open(t)
		for _, phase := range []struct{ apart, takes time.Duration }{
			{10 * ms, 0},
			{10 * ms, 20 * ms},
			{10 * ms, 200 * ms},
			{time.Minute, 50 * ms},
			{40 * ms, time.Second},
		} {
			_, longest := traffic(t, serve, d, 300, phase.apart, sleepFor(phase.takes))
			t.Logf("tasks of %v, %v apart: the longest wait was %v", phase.takes, phase.apart, longest)
			wantAtMost(t, "longest wait", longest, phase.takes/10)
		}
	})
}

func TestYesterdaysTroubleIsForgotten(t *testing.T) {
	for name, trouble := range map[string]func(t *testing.T, serve func(request) error){
		"one_refusal": func(t *testing.T, serve func(request) error) { backlog(t, serve, 1, 1, refuseAfter(0)) },
		"outage":      func(t *testing.T, serve func(request) error) { backlog(t, serve, 100, 600, refuseAfter(300*ms)) },
		"slow_spell": func(t *testing.T, serve func(request) error) {
			backlog(t, serve, 100, 700, request(workload.Queueing(2, 20*time.Second)))
		},
		"collapse": func(t *testing.T, serve func(request) error) {
			backlog(t, serve, 100, 700, request(workload.Collapsing(3, 100*ms)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateServices(t, false, func(t *testing.T, s service, d *dice) {
				serve := s.open(t)
				trouble(t, serve)
				// A day of silence, or one with a health check every few minutes.
				checks := []int{1, 200}[d.between(0, 1)]
				for range checks {
					backlog(t, serve, 1, min(checks-1, 1), sleepFor(ms))
					time.Sleep(24 * time.Hour / time.Duration(checks))
				}
				n, takes := d.between(20, 128), d.around(25*time.Second)
				wantWithin(t, 1.5, backlog(t, serve, n, n, sleepFor(takes)), rounds(n, 64, takes))
			})
		})
	}
}

func TestServiceComesBackAfterAnOutageAndAShortLull(t *testing.T) {
	simulateServices(t, false, func(t *testing.T, s service, d *dice) {
		const n = 64 * 50
		serve := s.open(t)
		backlog(t, serve, 100, 500, sleepFor(10*ms))
		backlog(t, serve, 100, 1000, refuseAfter(10*ms))
		time.Sleep(d.exponential(time.Second))
		takes := d.around(180 * ms)
		wantWithin(t, 1.5, backlog(t, serve, 100, n, sleepFor(takes)), rounds(n, 64, takes))
	})
}

func TestOverloadedServiceShedsAndKeepsServing(t *testing.T) {
	simulateServices(t, true, func(t *testing.T, s service, d *dice) {
		const knee, overload, turns = 14, 2, 400
		latency := d.around(50 * ms)
		serve := s.open(t, grain.MaxWait(20*ms), grain.Queue(4))
		refused, _ := traffic(t, serve, d, overload*knee*turns, latency/(overload*knee), request(workload.Collapsing(knee, latency)))
		share := (1 - refused) * overload
		t.Logf("%.0f%% of the capacity is served, at %d times as many requests", 100*share, overload)
		wantAtLeast(t, "share of the capacity", share, leastShare)
	})
}

func TestStrayRefusalMakesNobodyWaitInAServiceThatIsNotOverloaded(t *testing.T) {
	simulateServices(t, false, func(t *testing.T, s service, d *dice) {
		const takes = 100 * ms
		var calls atomic.Int64
		_, longest := traffic(t, s.open(t), d, 300, takes/5, func(ctx context.Context) error {
			if time.Sleep(takes); calls.Add(1) == 100 {
				grain.Overloaded(ctx)
			}
			return nil
		})
		wantAtMost(t, "longest wait", longest, takes/10)
	})
}

// Fewer callers than the limit never wait for it, so only their errors show that they are too many.
func TestServiceBelowItsLimitLearnsFromErrors(t *testing.T) {
	const slots, takes, n = 4, 50 * ms, 3000
	for name, load := range map[string]func(t *testing.T, serve func(request) error, d *dice, r request){
		"steady_clients": func(t *testing.T, serve func(request) error, _ *dice, r request) { backlog(t, serve, 3*slots, n, r) },
		"random_arrivals": func(t *testing.T, serve func(request) error, d *dice, r request) {
			traffic(t, serve, d, n, takes/(2*slots), r)
		},
	} {
		simulate(t, name, func(t *testing.T, d *dice) {
			var (
				busy   gauge
				failed atomic.Int64
			)
			load(t, services[0].open(t), d, func(context.Context) error {
				over := busy.enter() > slots
				if over {
					busy.leave()
					failed.Add(1)
				} else {
					defer busy.leave()
				}
				if time.Sleep(d.around(takes)); over {
					return errBoom
				}
				return nil
			})
			wantAtMost(t, "errors for each success", float64(failed.Load())/float64(n-failed.Load()), 0.25)
		})
	}
}
