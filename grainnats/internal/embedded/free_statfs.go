//go:build linux || darwin || freebsd

package embedded

import "syscall"

// freeSpace returns the bytes that the disk of dir has free, or 0 if that is not known.
func freeSpace(dir string) uint64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return 0
	}
	return uint64(disk.Bavail) * uint64(disk.Bsize) //nolint:unconvert // the types differ between systems
}
