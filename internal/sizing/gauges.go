package sizing

// A heapGauge follows the heap, in shares of GOMEMLIMIT.
type heapGauge struct {
	limit      uint64
	lowest     uint64 // of the objects' bytes
	live       uint64
	used       float64
	lookedBusy int
}

// read returns what is in use, and what the last collection found to be. Garbage
// may fill the heap up to the limit, so of the objects only their rise counts,
// over the time in which workers were being added or held back.
func (h *heapGauge) read(process Process, busy int, held bool) (used, live float64) {
	objects, liveBytes := process.Heap()
	if h.lookedBusy == 0 || busy <= h.lookedBusy && !held {
		h.lowest = objects
	} else if liveBytes != h.live {
		h.lowest = liveBytes
	}
	h.lowest, h.live, h.lookedBusy = min(h.lowest, objects), liveBytes, busy
	h.used = float64(min(objects, liveBytes+objects-h.lowest)) / float64(h.limit)
	return h.used, float64(min(objects, liveBytes)) / float64(h.limit)
}

// roomy reports whether the workers could double, and the heap with them.
func (h *heapGauge) roomy() bool { return h.used < tuning.nearLimit/3 }

func (h *heapGauge) due(busy int) bool {
	return !h.roomy() || busy >= 2*h.lookedBusy || busy < h.lookedBusy
}

// An outsideGauge tells whether the workers are in cgo or system calls. Other
// goroutines may be too, so their number has to rise with the workers'.
type outsideGauge struct {
	begun         bool
	notInGo, busy int // at the reading that had the fewest
	are           bool
	blind, told   bool
}

func (o *outsideGauge) read(notInGo, busy int) bool {
	rise := notInGo - o.notInGo
	o.are = o.are && 2*notInGo >= busy-1 || o.begun && rise > 1 && 2*rise >= busy-o.busy && 2*notInGo >= busy
	if !o.begun || rise < 0 {
		o.begun, o.notInGo, o.busy = true, notInGo, busy
	}
	return o.are
}
