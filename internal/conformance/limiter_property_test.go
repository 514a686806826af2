package conformance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/grain/grain"
	"pgregory.net/rapid"
)

// A caller is a call of DoN, with what the model says has become of it.
type caller struct {
	holder
	n, priority int
	cancel      context.CancelFunc
}

// A limiterModel is the plainest limiter with weights, priorities and a bounded queue.
type limiterModel struct {
	limit, queue     int
	running, waiting []*caller
}

// admit lets in waiters from the front for as long as they fit.
func (m *limiterModel) admit() {
	slices.SortStableFunc(m.waiting, func(a, b *caller) int { return cmp.Compare(b.priority, a.priority) })
	for len(m.waiting) > 0 && (len(m.running) == 0 || m.taken()+m.waiting[0].n <= m.limit) {
		m.running, m.waiting = append(m.running, m.waiting[0]), m.waiting[1:]
	}
}

func (m *limiterModel) taken() (slots int) {
	for _, c := range m.running {
		slots += c.n
	}
	return slots
}

// arrive returns the caller, this one or another, that is refused for it.
func (m *limiterModel) arrive(c *caller) (refused *caller) {
	m.waiting = append(m.waiting, c)
	if m.admit(); len(m.waiting) > m.queue {
		refused, m.waiting = m.waiting[m.queue], m.waiting[:m.queue]
	}
	return refused
}

// pick draws one of the callers and takes it out.
func pick(t *rapid.T, callers *[]*caller) *caller {
	if len(*callers) == 0 {
		t.Skip("nobody to pick")
	}
	i := rapid.IntRange(0, len(*callers)-1).Draw(t, "caller")
	c := (*callers)[i]
	*callers = slices.Delete(*callers, i, i+1)
	return c
}

func TestLimiterEqualsItsModel(t *testing.T) {
	property(t, func(t *rapid.T) {
		// No caller asks for more than the lowest limit: how such a one counts after a Resize is not promised.
		limits := rapid.IntRange(4, 9)
		m := &limiterModel{limit: limits.Draw(t, "limit"), queue: rapid.IntRange(0, 5).Draw(t, "queue")}
		l := grain.NewLimiter(grain.Workers(m.limit), grain.Queue(m.queue))
		wantEnd := func(c *caller, want error) {
			if synctest.Wait(); len(c.call) == 0 || !errors.Is((<-c.call).err, want) {
				t.Fatalf("the caller of %d slots at priority %d did not end with %v", c.n, c.priority, want)
			}
		}
		var all []*caller
		defer func() {
			for _, c := range all {
				c.cancel()
				close(c.release)
			}
		}()
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(t, "callers") {
					c := &caller{n: rapid.IntRange(1, 4).Draw(t, "n"), priority: rapid.IntRange(-1, 1).Draw(t, "priority")}
					ctx, cancel := context.WithCancel(grain.WithPriority(context.Background(), c.priority))
					c.holder, c.cancel = hold(ctx, l, c.n), cancel
					all = append(all, c)
					if refused := m.arrive(c); refused != nil {
						wantEnd(refused, grain.ErrFull)
					}
				}
			},
			"finish": func(t *rapid.T) {
				c := pick(t, &m.running)
				c.release <- struct{}{}
				wantEnd(c, nil)
			},
			"leave": func(t *rapid.T) {
				c := pick(t, &m.waiting)
				c.cancel()
				wantEnd(c, context.Canceled)
			},
			"resize": func(t *rapid.T) {
				m.limit = limits.Draw(t, "limit")
				l.Resize(m.limit)
			},
			"": func(t *rapid.T) {
				m.admit()
				synctest.Wait()
				for i, c := range all {
					if runs := c.running() == 1; runs != slices.Contains(m.running, c) {
						t.Fatalf("caller %d runs: %v, and the model says otherwise", i, runs)
					}
				}
				if s := l.Stats(); s.Limit != m.limit || s.Running != m.taken() || s.Queued != len(m.waiting) {
					t.Fatalf("stats = %+v, want %d of %d slots taken and %d waiters", s, m.taken(), m.limit, len(m.waiting))
				}
			},
		})
	})
}
