package faults_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/grainbench"
)

func nothing(context.Context, int) error { return nil }

func BenchmarkError(b *testing.B) {
	grainbench.Sweep(b, 6, func(_ context.Context, i int) error {
		if i == 5 {
			return errors.New("no such row")
		}
		return nil
	})
}

func BenchmarkPanic(b *testing.B) {
	grainbench.Sweep(b, 8, func(context.Context, int) error { panic("out of range") })
}

func BenchmarkSound(b *testing.B) { grainbench.Sweep(b, 8, nothing) }

func BenchmarkHang(b *testing.B) {
	grainbench.Sweep(b, 8, func(context.Context, int) error {
		time.Sleep(time.Hour)
		return nil
	})
}

// BenchmarkInterrupt asks the test to interrupt the command, late in round 1.
func BenchmarkInterrupt(b *testing.B) {
	if strings.Contains(os.Getenv("GRAINBENCH_PLAN"), "goroutines") {
		if _, err := http.Get(os.Getenv("INTERRUPT_URL")); err != nil {
			b.Fatal(err)
		}
		time.Sleep(time.Hour)
	}
	grainbench.Sweep(b, 8, nothing)
}
