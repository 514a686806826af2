//go:build !(linux || darwin || freebsd)

package embedded

// freeSpace is not known here. On Windows the server's limit does not depend on it.
func freeSpace(string) uint64 { return 0 }
