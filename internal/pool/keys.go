package pool

import "math/bits"

// keys is the producers' side of the lanes, which workers never touch. It goes
// by a seeded 64-bit hash, and so keeps no key reachable. Two keys with one hash
// would only take turns.
//
// It is a table with open addressing, as a map would hash each hash again.
type keys[T any] struct {
	table []key[T] // a power of two long, and at most half full
	len   int
}

type key[T any] struct {
	hash   uint64
	lane   *lane[T] // nil in an empty place
	issued uint64
}

// leastSweep is how many keys a pool remembers although they have no items.
const leastSweep = 2048

// find returns the place that a key has, or would get.
func (k *keys[T]) find(hash uint64) *key[T] {
	for i := hash; ; i++ {
		if at := &k.table[i&uint64(len(k.table)-1)]; at.hash == hash || at.lane == nil {
			return at
		}
	}
}

// issue gives an item its turn.
func (k *keys[T]) issue(hash uint64) (*lane[T], uint64) {
	if 2*k.len >= len(k.table) {
		k.rebuild()
	}
	at := k.find(hash)
	if at.lane == nil {
		at.hash, at.lane = hash, &lane[T]{hash: hash}
		k.len++
	}
	at.issued++
	return at.lane, at.issued - 1
}

// free reports whether a key has no unfinished item.
func (k *keys[T]) free(hash uint64) bool { return k.len == 0 || k.find(hash).free() }

func (k *key[T]) free() bool { return k.lane == nil || k.lane.turn() == k.issued }

// rebuild makes room for as many keys again. If there are many, it forgets those that are free.
func (k *keys[T]) rebuild() {
	kept := k.table[:0]
	for _, key := range k.table {
		if key.lane != nil && (k.len < leastSweep || !key.free()) {
			kept = append(kept, key)
		}
	}
	k.table, k.len = make([]key[T], 4<<bits.Len(uint(max(len(kept)-1, 1)))), len(kept)
	for _, key := range kept {
		*k.find(key.hash) = key
	}
}
