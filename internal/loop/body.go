package loop

import (
	"context"

	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/span"
)

// A Body is what a loop does for each index. Each kind has a hot loop of its
// own, as wrapping the user's function would cost a second call for each item.
type Body interface {
	run(ctx context.Context, i int) error
	// runSpan claims and runs [i, stop) of s, and returns the first index that it did not run.
	runSpan(f *sched.Frame, s *span.Span, i, stop uint64) (uint64, error)
}

// Items is the Body of For, Chunks and Reduce.
type Items func(ctx context.Context, i int) error

func (fn Items) run(ctx context.Context, i int) error { return fn(ctx, i) }

func (fn Items) runSpan(f *sched.Frame, s *span.Span, i, stop uint64) (uint64, error) {
	for ; i < stop; i++ {
		if (f.Alerted() || f.Interrupted()) && f.MustLeave() || !s.Claim(i) {
			break
		}
		if err := fn(f, int(i)); err != nil {
			return i + 1, err
		}
	}
	return i, nil
}

// Mapping is the Body of Map.
type Mapping[In, Out any] struct {
	In  []In
	Out []Out
	Fn  func(context.Context, In) (Out, error)
}

func (m *Mapping[In, Out]) run(ctx context.Context, i int) error {
	result, err := m.Fn(ctx, m.In[i])
	if err == nil {
		m.Out[i] = result
	}
	return err
}

func (m *Mapping[In, Out]) runSpan(f *sched.Frame, s *span.Span, i, stop uint64) (uint64, error) {
	in, out := m.In[:stop], m.Out[:stop]
	for ; i < uint64(len(in)); i++ {
		if (f.Alerted() || f.Interrupted()) && f.MustLeave() || !s.Claim(i) {
			break
		}
		result, err := m.Fn(f, in[i])
		if err != nil {
			return i + 1, err
		}
		out[i] = result
	}
	return i, nil
}
