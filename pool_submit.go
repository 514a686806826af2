package grain

import "context"

// A submitter is a call of Submit that waits for room. Whoever makes room
// accepts the item on its behalf, so submitters get in in order.
type submitter[T any] struct {
	entry    entry[T]
	place    place[submitter[T]]
	answered chan struct{}
	answer   error
}

func (p *pool[T]) submitByMutex(ctx context.Context, item T, mayWait bool) error {
	e, ended := entry[T]{item: item}, ctx.Err() != nil
	if p.laneOf != nil {
		e.lane = p.laneOf(item)
	}
	p.mu.Lock()
	p.shutExpress()
	if !ended && !p.closed && p.submitters.len == 0 && p.hasRoom() {
		p.accept(e)
		p.openExpress()
		p.mu.Unlock()
		return nil
	}
	p.mu.Unlock()
	return p.submitSlowly(ctx, e, mayWait && p.cfg.maxWait != 0 && !p.ownsTask(ctx))
}

func (p *pool[T]) submitSlowly(ctx context.Context, e entry[T], mayWait bool) error {
	err := contextError(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		err = ErrClosed
	}
	if err != nil {
		return p.reject(e, err)
	}
	s := popLast(&p.spareSubmitters)
	if s == nil {
		s = &submitter[T]{answered: make(chan struct{}, 1)}
	}
	s.entry = e
	p.submitters.join(&s.place, s)
	// Workers count an item and then read awaited, so one that finishes now
	// is either seen here or announces itself.
	p.updateAwaited()
	p.limitChanged()
	err = ErrFull
	if s.place.in != nil && mayWait {
		p.mu.Unlock()
		err = await(ctx, s.answered, p.cfg.maxWait)
		p.mu.Lock()
	}
	if s.place.in != nil {
		p.answer(s, err)
	}
	select {
	case <-s.answered: // a token that await did not take
	default:
	}
	p.spareSubmitters = append(p.spareSubmitters, s)
	return s.answer
}

// answer ends a submitter's wait: nil accepts its item, and an error rejects it.
func (p *pool[T]) answer(s *submitter[T], err error) {
	s.place.leave()
	p.updateAwaited()
	if e := moveOut(&s.entry); err == nil {
		p.accept(e)
		s.answer = nil
	} else {
		s.answer = p.reject(e, err)
	}
	signal(s.answered)
}

func (p *pool[T]) admitSubmitters() {
	for p.submitters.len > 0 && p.hasRoom() {
		p.answer(p.submitters.front(), nil)
	}
}

func (p *pool[T]) accepted() uint64 { return p.ready.issued() + p.inLanes }

func (p *pool[T]) capacity() uint64 {
	if p.cfg.queue == unset {
		return uint64(p.limit()) + defaultPoolQueue
	}
	return uint64(p.limit()) + uint64(p.cfg.queue)
}

func (p *pool[T]) hasRoom() bool {
	if p.accepted()-p.knownFinished < p.capacity() {
		return true
	}
	p.knownFinished = p.tally().finished()
	return p.accepted()-p.knownFinished < p.capacity()
}

func (p *pool[T]) accept(e entry[T]) {
	if e.lane == nil || p.enterLane(e) {
		p.makeReady(e)
	}
}

func (p *pool[T]) makeReady(e entry[T]) {
	p.ready.push(e)
	if p.needsSearcher() {
		p.staff()
	}
}

func (p *pool[T]) reject(e entry[T], err error) error {
	p.rejected++
	if e.lane != nil {
		e.lane.release()
	}
	return err
}
