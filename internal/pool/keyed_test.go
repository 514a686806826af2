package pool

import "testing"

func TestOnlyKeysWithNoItemsAreForgotten(t *testing.T) {
	var k keys[int]
	busy, _ := k.issue(0)
	for hash := range uint64(10 * leastSweep) {
		lane, _ := k.issue(1 + hash)
		lane.state.Add(oneTurn)
	}
	if len(k.byHash) > leastSweep {
		t.Errorf("%d keys are remembered, want %d at most", len(k.byHash), leastSweep)
	}
	if lane, turn := k.issue(0); lane != busy || turn != 1 {
		t.Errorf("the busy key's second item has turn %d, in the same lane: %t", turn, lane == busy)
	}
}
