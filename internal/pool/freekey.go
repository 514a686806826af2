package pool

import (
	"github.com/grain/grain/internal/line"
	"github.com/grain/grain/internal/list"
)

// One stuck key can fill a keyed pool. So that it refuses no other, a full pool
// still accepts an item that could start at once.

// keyLines finds the waiting submitters whose keys are free, without a walk along the whole line.
type keyLines[T any] struct {
	byHash map[uint64]*keyLine[T]
	ready  list.List[keyLine[T]] // every one whose key is free, and some others
}

type keyLine[T any] struct {
	submitters list.List[line.Submitter[offer[T]]]
	node       list.Node[keyLine[T]]
}

func (k *keyLines[T]) add(s *line.Submitter[offer[T]]) {
	if s.Offer.keyNode.Listed() {
		return
	}
	if k.byHash == nil {
		k.byHash = map[uint64]*keyLine[T]{}
	}
	l := k.byHash[s.Offer.hash]
	if l == nil {
		l = new(keyLine[T])
		k.byHash[s.Offer.hash] = l
		k.ready.PushBack(&l.node, l)
	}
	l.submitters.PushBack(&s.Offer.keyNode, s)
}

func (k *keyLines[T]) remove(s *line.Submitter[offer[T]]) {
	if !s.Offer.keyNode.Listed() {
		return
	}
	s.Offer.keyNode.Remove()
	if l := k.byHash[s.Offer.hash]; l.submitters.Len() == 0 {
		l.node.Remove()
		if delete(k.byHash, s.Offer.hash); len(k.byHash) == 0 {
			k.byHash = nil
		}
	}
}

func (k *keyLines[T]) mayBeFree(hash uint64) {
	if l := k.byHash[hash]; l != nil && !l.node.Listed() {
		k.ready.PushBack(&l.node, l)
	}
}

func (p *Pool[T]) admitFreeKeys() {
	for l := p.byKey.ready.Front(); l != nil; l = p.byKey.ready.Front() {
		switch s := l.submitters.Front(); {
		case !p.keyIsFree(s.Offer.hash):
			l.node.Remove()
		case p.enqueue(&s.Offer, false):
			p.answer(s, nil)
			p.group.Staff()
		default:
			return
		}
	}
}

func (p *Pool[T]) keyIsFree(hash uint64) bool {
	ticket := p.queue.Lock()
	defer p.queue.Unlock(ticket)
	return p.hash != nil && p.keys.free(hash)
}

// workerIsFree reports whether fewer keys want a worker than the limit allows.
// Keys that wait to be retried want none, so the excess has a bound of its own.
// If no item waits for its key, no key is to blame, and the pool is simply full.
func (p *Pool[T]) workerIsFree(ticket uint64) bool {
	unfinished, limit := p.unfinished(ticket), uint64(p.limit)
	return p.parked > 0 && p.group.Open() &&
		unfinished < limit+uint64(p.parked+p.group.Pausing()) && unfinished < p.capacity()+limit
}
