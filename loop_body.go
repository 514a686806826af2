package grain

import "context"

// A body is what a loop does for each index. Each kind has a hot loop of its
// own, as wrapping the user's function would cost a second call for each item.
type body interface {
	runItem(ctx context.Context, i int) error
	// runSpan runs w's span from i on, and returns the first index that it did not run.
	runSpan(w *worker, i uint64) (stop uint64, err error)
}

type indexFunc func(ctx context.Context, i int) error

func (fn indexFunc) runItem(ctx context.Context, i int) error { return fn(ctx, i) }

func (fn indexFunc) runSpan(w *worker, i uint64) (uint64, error) {
	c := w.crew
	for ; !c.mustLeave() && w.span.claim(i); i++ {
		if err := fn(w, int(i)); err != nil {
			return i + 1, err
		}
	}
	return i, nil
}

// mapping is the body of Map.
type mapping[In, Out any] struct {
	in  []In
	out []Out
	fn  func(context.Context, In) (Out, error)
}

func (m *mapping[In, Out]) runItem(ctx context.Context, i int) error {
	result, err := m.fn(ctx, m.in[i])
	if err == nil {
		m.out[i] = result
	}
	return err
}

func (m *mapping[In, Out]) runSpan(w *worker, i uint64) (uint64, error) {
	c, in, out := w.crew, m.in, m.out[:len(m.in)] // one bounds check serves both
	for ; !c.mustLeave() && w.span.claim(i); i++ {
		result, err := m.fn(w, in[i])
		if err != nil {
			return i + 1, err
		}
		out[i] = result
	}
	return i, nil
}
