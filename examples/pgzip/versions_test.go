package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sync/errgroup"
)

var versions = []struct {
	name     string
	compress func(ctx context.Context, dst io.Writer, src io.Reader) error
}{{"serial", compressSerially}, {"errgroup", compressWithErrgroup}, {"grain", compress}}

func compressSerially(ctx context.Context, dst io.Writer, src io.Reader) error {
	w := newWriter()
	var err error
	readErr := blocks(src)(ctx, func(block []byte) bool {
		if block, err = pack(w, block); err == nil {
			_, err = dst.Write(block)
		}
		return err == nil
	})
	return errors.Join(readErr, err)
}

// compressWithErrgroup has a reader, a writer, and a packer for each core.
// Every block goes both to the packers and, in order, to the writer.
func compressWithErrgroup(ctx context.Context, dst io.Writer, src io.Reader) error {
	type job struct {
		block  []byte
		member chan []byte
	}
	cores := runtime.GOMAXPROCS(0)
	toPack, toWrite := make(chan job, 4*cores), make(chan job, 4*cores)
	g, ctx := errgroup.WithContext(ctx)
	send := func(to chan<- job, j job) bool {
		select {
		case to <- j:
			return true
		case <-ctx.Done():
			return false
		}
	}
	g.Go(func() error {
		defer close(toPack)
		defer close(toWrite)
		err := blocks(src)(ctx, func(block []byte) bool {
			j := job{block, make(chan []byte, 1)}
			return send(toPack, j) && send(toWrite, j)
		})
		return errors.Join(err, ctx.Err())
	})
	for range cores {
		g.Go(func() error {
			w := newWriter()
			for j := range toPack {
				member, err := pack(w, j.block)
				if err != nil {
					return err
				}
				j.member <- member
			}
			return nil
		})
	}
	g.Go(func() error {
		for j := range toWrite {
			select {
			case member := <-j.member:
				if _, err := dst.Write(member); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return g.Wait()
}

// BenchmarkPgzip compresses 64 MiB made of copies of the test's own executable.
func BenchmarkPgzip(b *testing.B) {
	const size = 64 << 20
	path, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	executable, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	input := bytes.Repeat(executable, size/len(executable)+1)[:size]
	for _, v := range versions {
		b.Run(v.name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				if err := v.compress(b.Context(), io.Discard, bytes.NewReader(input)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
