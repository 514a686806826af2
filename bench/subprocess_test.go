package bench

import (
	"context"
	"strconv"
	"testing"

	"github.com/grain/grain/internal/workload"
)

// BenchmarkSubprocess has tasks that compute in another process, which to the
// scheduler looks like waiting.
func BenchmarkSubprocess(b *testing.B) {
	steps := workload.Steps(ms)
	compare(b, "form=For", withRunning, countedJobs(scaled(600)*procs(), func(context.Context, int) error {
		_, err := inChild("spin", steps)
		return err
	}), grainFor, usualErrGroup)
}

func spinInChild(arg string) error {
	steps, err := strconv.Atoi(arg)
	workload.Spin(steps)(0)
	return err
}
