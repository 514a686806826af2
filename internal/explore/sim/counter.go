package sim

// A Counter lets a test count and wait in fewer steps than atomics and channels take.
type Counter struct {
	object
	n int
}

// Add changes the count, and returns the new one.
func (c *Counter) Add(delta int) int {
	step("Counter.Add", nil)
	c.n += delta
	c.write()
	return c.n
}

// Load returns the count.
func (c *Counter) Load() int {
	step("Counter.Load", nil)
	c.read()
	return c.n
}

// Await waits until the count is n or more.
func (c *Counter) Await(n int) {
	step("Counter.Await", func() bool { return c.n >= n })
	c.read()
}

// Meet returns once n goroutines have called it.
func (c *Counter) Meet(n int) {
	c.Add(1)
	c.Await(n)
}
