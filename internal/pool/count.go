package pool

// counts says how well the pool knows the number of finished items. Workers keep
// counts of their own, which are added up only when the pool looks full. From
// then on, for as long as somebody waits, each announces what it finishes.
type counts struct {
	exact bool // every item since the last recount has been announced, or is about to be
	owed  int  // announcements to ask for although nobody waits, to pay for that recount
}

// cheapRecount is how many workers' counts cost no more to add up than a wait does.
const cheapRecount = 64

// unfinished is an upper bound. The tail is locked at ticket.
func (p *Pool[T]) unfinished(ticket uint64) uint64 { return ticket + p.bypassed - p.group.Settled() }

func (p *Pool[T]) recount() {
	if p.counts.exact {
		return
	}
	if n := len(p.group.Workers()); n > cheapRecount {
		p.counts.owed = n
		p.updateAwaited()
	}
	p.group.SettleAll()
	p.counts.exact = p.awaited.Load()
}

func (p *Pool[T]) updateAwaited() {
	if awaited := p.submitters.Len()+len(p.flushes.all)+p.counts.owed > 0; awaited != p.awaited.Load() {
		p.awaited.Store(awaited)
		p.counts.exact = false
	}
}
