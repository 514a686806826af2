package check

// slowChecks are those for faults that cost time or memory, and do not stop a program.
var slowChecks = []Check{
	tinyGoroutines,
	handoffs,
	unbounded,
	oversubscribed,
	tooFewWorkers,
	serialWaits,
	contention,
	spin,
}
