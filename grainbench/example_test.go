package grainbench_test

import (
	"context"
	"crypto/sha256"
	"testing"

	"github.com/grain/grain/grainbench"
)

var blocks = make([][4096]byte, 1000)

func checksum(_ context.Context, block []byte) error {
	sum := sha256.Sum256(block)
	copy(block, sum[:])
	return nil
}

func BenchmarkChecksum(b *testing.B) {
	grainbench.Sweep(b, len(blocks), func(ctx context.Context, i int) error { return checksum(ctx, blocks[i][:]) })
}
