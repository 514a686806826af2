package conformance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// A profile tells goroutines apart only by their stacks, so each tenant's tasks sleep in a function of its own.
func sleepForA(context.Context, int) error      { time.Sleep(time.Second); return nil }
func sleepForB(context.Context, int) error      { time.Sleep(time.Second); return nil }
func sleepForNobody(context.Context, int) error { time.Sleep(time.Second); return nil }

// as calls fn under the tenant's profiler label.
func as(ctx context.Context, tenant string, fn func(ctx context.Context) error) (err error) {
	pprof.Do(ctx, pprof.Labels("tenant", tenant), func(ctx context.Context) { err = fn(ctx) })
	return err
}

var profileEntry = regexp.MustCompile(`(?m)^(\d+) @.*\n(?:# labels: \{"tenant":"(\w+)"\}\n)?((?:#.*\n)+)`)

// tenantsIn counts the goroutines that are in the named function by their tenant, which is "" for no label.
func tenantsIn(t *testing.T, function string) map[string]int {
	t.Helper()
	var profile strings.Builder
	wantEqual(t, "error of the profile", pprof.Lookup("goroutine").WriteTo(&profile, 1), nil)
	tenants := map[string]int{}
	for _, entry := range profileEntry.FindAllStringSubmatch(profile.String(), -1) {
		if strings.Contains(entry[3], "conformance."+function+"+") {
			n, _ := strconv.Atoi(entry[1])
			tenants[entry[2]] += n
		}
	}
	return tenants
}

// wantTenants takes a profile in the middle of each second until call ends. It fails
// unless every function was seen, and only ever under the label of its tenant.
func wantTenants(t *testing.T, tenantOf map[string]string, call <-chan ending) {
	t.Helper()
	seen := map[string]bool{}
	for time.Sleep(offBeat / 2); len(call) == 0; time.Sleep(time.Second) {
		synctest.Wait()
		for function, want := range tenantOf {
			for tenant, n := range tenantsIn(t, function) {
				if seen[function] = true; tenant != want {
					t.Errorf("%d goroutines are in %s as %q, want %q", n, function, tenant, want)
				}
			}
		}
	}
	wantEqual(t, "functions seen in a profile", len(seen), len(tenantOf))
	wantReturn(t, <-call, nil)
}

var (
	onlyA = map[string]string{"sleepForA": "a"}
	aAndB = map[string]string{"sleepForA": "a", "sleepForB": "b"}
)

// eachCallersForm runs test on every form whose tasks belong to their caller.
func eachCallersForm(t *testing.T, with trait, test func(t *testing.T, f form)) {
	for _, f := range forms {
		if f.is(with) && !f.is(pooled) {
			subBubble(t, f.name, func(t *testing.T) { test(t, f) })
		}
	}
}

func TestWorkersThatJoinLateHaveTheCallersLabels(t *testing.T) {
	const cheap, slow = 300, 12
	eachCallersForm(t, anyForm, func(t *testing.T, f form) {
		for _, opts := range [][]grain.Option{nil, {grain.Workers(6)}, {grain.Rate(500, time.Second)}} {
			wantTenants(t, onlyA, begin(func() error {
				return as(t.Context(), "a", func(ctx context.Context) error {
					return f.run(ctx, cheap+slow, func(ctx context.Context, i int) error {
						if i < cheap {
							return nil
						}
						return sleepForA(ctx, i)
					}, opts...)
				})
			}))
		}
	})
}

func TestWorkersThatReturnAfterACutHaveTheCallersLabels(t *testing.T) {
	eachCallersForm(t, perItem, func(t *testing.T, f form) {
		var once sync.Once
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(ctx context.Context) error {
				return f.run(ctx, 40, func(ctx context.Context, i int) error {
					once.Do(func() { grain.Overloaded(ctx) })
					return sleepForA(ctx, i)
				}, grain.MaxWorkers(8))
			})
		}))
	})
}

// As with a go statement, the labels need not be in the context too.
func TestTasksHaveTheLabelsOfTheCallersGoroutine(t *testing.T) {
	eachCallersForm(t, anyForm, func(t *testing.T, f form) {
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(context.Context) error { return f.run(t.Context(), 10, sleepForA) })
		}))
	})
}

func TestCallLeavesItsCallersLabelsAlone(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(context.Context) error {
				other := pprof.WithLabels(t.Context(), pprof.Labels("tenant", "b"))
				return errors.Join(f.run(other, 10, succeed), f.run(t.Context(), 10, succeed), sleepForA(other, 0))
			})
		}))
	})
}

func TestCallsThatShareALimiterKeepTheirOwnLabels(t *testing.T) {
	eachCallersForm(t, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(3))
		tenant := func(name string, fn task) <-chan ending {
			return begin(func() error {
				return as(t.Context(), name, func(ctx context.Context) error { return f.on(ctx, l, 5, fn) })
			})
		}
		a, b := tenant("a", sleepForA), tenant("b", sleepForB)
		wantTenants(t, aAndB, begin(func() error { return errors.Join((<-a).err, (<-b).err) }))
	})
}

// Workers of the outer call may run the inner call's tasks, and then go back to their own.
func TestNestedCallsKeepTheirOwnLabels(t *testing.T) {
	for _, inner := range formsNamed("For", "Run", "Pipe") {
		t.Run(inner.name+"_in", func(t *testing.T) {
			eachCallersForm(t, perItem, func(t *testing.T, outer form) {
				wantTenants(t, aAndB, begin(func() error {
					return as(t.Context(), "a", func(ctx context.Context) error {
						return outer.run(ctx, 6, func(ctx context.Context, i int) error {
							if i%3 != 0 {
								return nil
							}
							return errors.Join(as(ctx, "b", func(ctx context.Context) error { return inner.run(ctx, 4, sleepForB) }), inner.run(ctx, 4, sleepForA))
						})
					})
				}))
			})
		})
	}
}

func TestTaskOfAGroupHasTheLabelsOfRunWhoeverStartsIt(t *testing.T) {
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(ctx context.Context) error {
				return grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
					return as(ctx, "b", func(ctx context.Context) error {
						fn := func(ctx context.Context) error { return sleepForA(ctx, 0) }
						g.Go(fn)
						return g.Submit(ctx, fn)
					})
				}, opts...)
			})
		}))
	})
}

func TestRetriesAndSourcesHaveTheCallersLabels(t *testing.T) {
	eachCallersForm(t, retrying, func(t *testing.T, f form) {
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(ctx context.Context) error {
				return f.run(ctx, 4, func(ctx context.Context, i int) error {
					if grain.Attempt(ctx) == 1 {
						return errBoom
					}
					return sleepForA(ctx, i)
				}, grain.Retry(2, time.Second, time.Second))
			})
		}))
	})
	eachStage(t, func(t *testing.T, through stage) {
		wantTenants(t, onlyA, begin(func() error {
			return as(t.Context(), "a", func(ctx context.Context) error {
				_, err := through(thenFail(1, func() error { return sleepForA(ctx, 0) }), succeed).Collect(ctx)
				return err
			})
		}))
	})
}

// sleepForTenant gives even items to a and odd ones to b.
func sleepForTenant(ctx context.Context, i int) error {
	return []task{sleepForA, sleepForB}[i%2](ctx, i)
}

func TestItemOfAPoolNeverHasAnotherSubmittersLabels(t *testing.T) {
	for _, s := range sizes() {
		for _, resize := range []bool{false, true} {
			t.Run(fmt.Sprint(s.name, "/resized_", resize), func(t *testing.T) {
				eachPool(t, bubble, func(t *testing.T, create newPool) {
					// The items of a start the workers, and are done when those of b run.
					p := create(sleepForTenant, noFailures[int](t), s.options()...)
					wantErr(t, as(t.Context(), "a", func(ctx context.Context) error {
						defer time.Sleep(time.Second / 2)
						if resize {
							defer p.Resize(3)
						}
						return errors.Join(p.Submit(ctx, 0), p.Submit(ctx, 2))
					}), nil)
					wantErr(t, as(t.Context(), "b", func(ctx context.Context) error { return p.Submit(ctx, 1) }), nil)
					submitAll(t, p, 3, 5) // with no label at all
					seen := 0
					for closed := begin(func() error { return p.Close(t.Context()) }); len(closed) == 0; time.Sleep(offBeat) {
						synctest.Wait()
						for tenant, n := range tenantsIn(t, "sleepForB") {
							if seen += n; tenant == "a" {
								t.Errorf("%d items of other submitters run as %q", n, tenant)
							}
						}
					}
					wantAtLeast(t, "items seen in a profile", seen, 1)
				})
			})
		}
	}
}
