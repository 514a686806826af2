//go:build !unix && !windows

package cputime

import (
	"errors"
	"time"
)

func used() (time.Duration, error) { return 0, errors.ErrUnsupported }
