package grain

// An ending is why a pipe stopped delivering.
type ending int

const (
	notEnded ending = iota
	consumerStopped
	inputExhausted
	taskFailed
	contextEnded // the caller's, or the pipe's own after a crash or an unordered failure
)

func (p *pipe[In, Out]) deliverInOrder(s *segment[job[In, Out]], yield func(Out) bool) ending {
	var next, issued uint64
	ready := func() bool {
		if next == issued {
			if issued = p.jobs.tail.Load(); next == issued {
				return false
			}
		}
		if s.holds(next) {
			return s.slot(next).state.Load() != jobPending
		}
		if s.next.Load().slot(next).state.Load() == jobPending {
			return false
		}
		// Only now are the workers known to have passed s.
		clear(s.items)
		s.recycle()
		s = s.next.Swap(nil)
		return true
	}
	for ; ; next++ {
		if !ready() {
			if end := p.waitForJob(next, ready); end != notEnded {
				return end
			}
		}
		if end := p.deliver(s.slot(next), yield); end != notEnded {
			return end
		}
	}
}

func (p *pipe[In, Out]) deliverAsFinished(s *segment[*job[In, Out]], yield func(Out) bool) ending {
	var next, issued uint64
	ready := func() bool {
		if next == issued {
			issued = p.finished.tail.Load()
		}
		return next < issued
	}
	for ; ; next++ {
		if !ready() {
			if end := p.waitForJob(next, ready); end != notEnded {
				return end
			}
		}
		if !s.holds(next) {
			s = s.next.Swap(nil)
		}
		if end := p.deliver(moveOut(s.slot(next)), yield); end != notEnded {
			return end
		}
	}
}

// waitForJob waits until the job after the delivered ones is ready, or there will be none.
func (p *pipe[In, Out]) waitForJob(delivered uint64, ready func() bool) ending {
	exhausted := false
	if !p.consumer.waitFor(p.ctx, func() bool {
		exhausted = p.sourceEnded.Load() && p.jobs.tail.Load() == delivered
		return exhausted || ready()
	}) {
		return contextEnded
	}
	if exhausted {
		return inputExhausted
	}
	return notEnded
}

func (p *pipe[In, Out]) deliver(j *job[In, Out], yield func(Out) bool) ending {
	switch state := j.state.Load(); {
	case state == jobFailed:
		return taskFailed
	case p.cancellable && p.parent.Err() != nil:
		return contextEnded
	case state == jobDone && !yield(moveOut(&j.out)):
		return consumerStopped
	}
	p.delivered.Add(1)
	p.source.ring()
	return notEnded
}
