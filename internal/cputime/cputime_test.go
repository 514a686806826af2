package cputime

import (
	"errors"
	"runtime"
	"testing"
	"time"
)

func TestUsedAdvancesAndNoFasterThanTheCores(t *testing.T) {
	const work, tick = 50 * time.Millisecond, 16 * time.Millisecond
	start := time.Now()
	before, err := Used()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	now := before
	for err == nil && now-before < work && time.Since(start) < time.Minute {
		now, err = Used()
	}
	most := (time.Since(start) + tick) * time.Duration(runtime.NumCPU())
	if used := now - before; err != nil || used < work || used > most {
		t.Errorf("a busy loop used %v, %v; want %v to %v", used, err, work, most)
	}
}
