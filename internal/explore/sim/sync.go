package sim

// Locker stands in for sync.Locker.
type Locker interface {
	Lock()
	Unlock()
}

// Mutex stands in for sync.Mutex. Any waiter may be the next to get it.
type Mutex struct {
	object
	locked bool
}

// forgetEarlierRun frees a package's mutex that a failed run has left locked.
func (m *Mutex) forgetEarlierRun() {
	if m.run != active {
		*m = Mutex{object: object{run: active}}
	}
}

// Lock waits until m is free and takes it.
func (m *Mutex) Lock() {
	m.forgetEarlierRun()
	step("Lock", func() bool { return !m.locked })
	m.locked = true
	m.write()
}

// TryLock takes m if it is free.
func (m *Mutex) TryLock() bool {
	m.forgetEarlierRun()
	step("TryLock", nil)
	if m.locked {
		m.read()
		return false
	}
	m.locked = true
	m.write()
	return true
}

// Unlock frees m.
func (m *Mutex) Unlock() {
	if !m.locked {
		Fail("unlock of an unlocked mutex")
	}
	step("Unlock", nil)
	m.locked = false
	m.publish()
}

// Cond stands in for sync.Cond.
type Cond struct {
	L Locker
	object
	waits, woken int // waiters are woken in the order in which they came
}

// Wait unlocks L, waits to be woken, and locks it again.
func (c *Cond) Wait() {
	step("Cond.Wait", nil)
	ticket := c.waits
	c.waits++
	c.write()
	c.L.Unlock()
	step("Cond.Wait", func() bool { return c.woken > ticket })
	c.L.Lock()
}

// Signal wakes the longest waiter.
func (c *Cond) Signal() {
	step("Signal", nil)
	c.woken = min(c.woken+1, c.waits)
	c.write()
}

// Broadcast wakes all waiters.
func (c *Cond) Broadcast() {
	step("Broadcast", nil)
	c.woken = c.waits
	c.write()
}

// WaitGroup stands in for sync.WaitGroup.
type WaitGroup struct{ count Int64 }

// Add changes the counter.
func (wg *WaitGroup) Add(delta int) {
	if wg.count.Add(int64(delta)) < 0 {
		Fail("negative WaitGroup counter")
	}
}

// Done lowers the counter.
func (wg *WaitGroup) Done() { wg.Add(-1) }

// Go runs fn on a new goroutine, which it counts.
func (wg *WaitGroup) Go(fn func()) {
	wg.Add(1)
	Go(func() {
		defer wg.Done()
		fn()
	})
}

// Wait waits for the counter to be zero.
func (wg *WaitGroup) Wait() {
	step("WaitGroup.Wait", func() bool { return wg.count.value == 0 })
	wg.count.read()
}

// Once stands in for sync.Once.
type Once struct {
	mu   Mutex
	done bool
}

// Do calls fn the first time.
func (o *Once) Do(fn func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.done {
		o.done = true
		fn()
	}
}

// Pool stands in for sync.Pool. It always reuses the latest value, which is the
// most dangerous thing to do, and is empty at the start of each run.
type Pool struct {
	New func() any
	object
	values []any
}

func (p *Pool) enter(op string) {
	step(op, nil)
	if p.run != active {
		p.values = nil
	}
}

// Put offers a value for reuse.
func (p *Pool) Put(value any) {
	p.enter("Pool.Put")
	p.values = append(p.values, value)
	p.publish()
}

// Get returns a value that was put, or else a new one.
func (p *Pool) Get() (value any) {
	p.enter("Pool.Get")
	if last := len(p.values) - 1; last >= 0 {
		p.write()
		value, p.values = p.values[last], p.values[:last]
		return value
	}
	if p.read(); p.New != nil {
		return p.New()
	}
	return nil
}

// Map stands in for sync.Map, and is empty at the start of each run.
type Map struct {
	object
	values map[any]any
}

func (m *Map) enter(op string) {
	step(op, nil)
	if m.run != active {
		m.values = map[any]any{}
	}
}

// Load returns the value of key.
func (m *Map) Load(key any) (value any, ok bool) {
	m.enter("Map.Load")
	m.read()
	value, ok = m.values[key]
	return value, ok
}

// Store sets the value of key.
func (m *Map) Store(key, value any) {
	m.enter("Map.Store")
	m.values[key] = value
	m.publish()
}

// Delete removes key.
func (m *Map) Delete(key any) {
	m.enter("Map.Delete")
	delete(m.values, key)
	m.publish()
}
