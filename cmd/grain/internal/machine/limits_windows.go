package machine

import "math"

// MaxFiles returns how many handles a child process can hold.
func MaxFiles() int { return 1 << 24 }

func freeAddressSpace() uint64 { return math.MaxUint64 }
