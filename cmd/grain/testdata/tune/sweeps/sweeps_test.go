package sweeps

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/grain/grain/grainbench"
)

func BenchmarkOrdinary(b *testing.B) { b.Fatal("this is no sweep, and must not be run") }

func BenchmarkPrints(b *testing.B) {
	if _, err := os.Stat("sweeps_test.go"); err != nil {
		b.Fatal("not run in the package's folder")
	}
	var once sync.Once
	grainbench.Sweep(b, 8, func(context.Context, int) error {
		once.Do(func() { fmt.Println("connected") })
		return nil
	})
}

func BenchmarkSizes(b *testing.B) {
	for _, n := range []int{8, 80} {
		b.Run(fmt.Sprintf("n=(%d)", n), func(b *testing.B) { sweep(b, n) })
	}
}

func sweep(b *testing.B, n int) {
	grainbench.Sweep(b, n, func(context.Context, int) error { return nil })
}
