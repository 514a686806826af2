//go:build !linux

package child

import (
	"os"
	"syscall"
)

// dieWithParent does nothing: only Linux can promise it.
func dieWithParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }
