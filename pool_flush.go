package grain

import "context"

// A flush waits for the items that were unfinished when it began.
type flush struct {
	before  uint64   // the serial of the first item that it does not wait for
	left    uint64   // items still to finish
	counted []uint64 // by worker id: how many that worker had finished at the start
	done    chan struct{}
	place   place[flush]
}

func (p *pool[T]) flush(ctx context.Context) error {
	f := &flush{done: make(chan struct{})}
	p.mu.Lock()
	p.shutExpress()
	p.flushes.join(&f.place, f)
	// From here on workers announce what they finish. An item may be both
	// counted below and announced; counted tells the two apart.
	p.updateAwaited()
	f.before, f.left = p.accepted(), p.accepted()
	for _, w := range p.workers {
		finished := w.finished()
		f.counted = append(f.counted, finished)
		f.left -= finished
	}
	var err error
	if f.left > 0 {
		p.mu.Unlock()
		err = await(ctx, f.done, unset)
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	f.place.leave()
	p.updateAwaited()
	if f.left == 0 {
		return nil
	}
	return err
}

func (p *pool[T]) countForFlushes(w *worker, serial uint64) {
	for at := p.flushes.first; at != nil; at = at.next {
		f := at.member
		if serial >= f.before || w.id < len(f.counted) && w.finished() == f.counted[w.id] {
			continue
		}
		if f.left--; f.left == 0 {
			close(f.done)
		}
	}
}

func (p *pool[T]) close(ctx context.Context) error {
	p.mu.Lock()
	p.shutExpress()
	p.closed = true
	for p.submitters.len > 0 {
		p.answer(p.submitters.front(), ErrClosed)
	}
	p.mu.Unlock()

	err := p.flush(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		// Before the cancellation, so that no worker that it frees starts another item.
		p.draining.Store(true)
		p.cancel(err)
		p.emptyLanes()
		p.resized()
	}
	p.waitForWorkers()
	p.cancel(ErrClosed)
	return err
}
