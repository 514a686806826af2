package sim

// An object is something that goroutines share. Its version hashes its writes in order.
type object struct {
	run     *run // a package's variable outlives a run
	version uint64
}

// state is the same for runs that differ only in the order of independent steps.
func (r *run) state() uint64 {
	sum := r.exited + r.clock.version
	for _, g := range r.live {
		sum += g.history
	}
	return sum
}

// see adds a result to the history of the current goroutine.
func see(result uint64) {
	if active != nil {
		active.current.history = mix(active.current.history, result)
	}
}

func (o *object) read() {
	if o.run != active {
		*o = object{run: active}
	}
	see(o.version)
}

func (o *object) write() {
	o.read()
	if r := active; r != nil {
		o.version = r.current.history
		for _, g := range r.live {
			g.idle = false
		}
	}
}

// publish is write for an operation that another goroutine may act on at once.
func (o *object) publish() {
	o.write()
	step("", nil)
}

// mix is the finaliser of SplitMix64, over both values.
func mix(a, b uint64) uint64 {
	x := a*0x9e3779b97f4a7c15 + b + 1
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
