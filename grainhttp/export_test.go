package grainhttp

import "testing"

// SetBudgets sets the room for waiting bodies until the test ends, and then
// checks that all of it has been given back.
func SetBudgets(t *testing.T, memory, disk int64) {
	oldMemory, oldDisk := memoryBudget.size, diskBudget.size
	memoryBudget.size, diskBudget.size = memory, disk
	t.Cleanup(func() {
		if memory, disk := BudgetsUsed(); memory != 0 || disk != 0 {
			t.Errorf("%d bytes of memory and %d of disk were not given back", memory, disk)
		}
		memoryBudget.size, diskBudget.size = oldMemory, oldDisk
	})
}

func BudgetsUsed() (memory, disk int64) { return memoryBudget.used.Load(), diskBudget.used.Load() }
