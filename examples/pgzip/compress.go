package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"

	"github.com/grain/grain"
)

// blockSize is large enough that starting each block without a dictionary costs little.
const blockSize = 1 << 20

// compress writes the gzip of src to dst, in memory that does not grow with src.
func compress(ctx context.Context, dst io.Writer, src io.Reader) error {
	writers := grain.NewLocal(newWriter)
	members := grain.Pipe(blocks(src), func(ctx context.Context, block []byte) ([]byte, error) {
		return pack(writers.Get(ctx), block)
	})
	for member, err := range members.All(ctx) {
		if err != nil {
			return err
		}
		if _, err := dst.Write(member); err != nil {
			return err
		}
	}
	return nil
}

// blocks cuts src into blocks. The last may be empty, so that an empty input
// still gives a valid gzip file.
func blocks(src io.Reader) grain.Stream[[]byte] {
	return func(ctx context.Context, yield func([]byte) bool) error {
		for ctx.Err() == nil {
			block := bytes.NewBuffer(make([]byte, 0, blockSize+bytes.MinRead))
			_, err := io.CopyN(block, src, blockSize)
			last := errors.Is(err, io.EOF)
			if err != nil && !last {
				return err
			}
			if !yield(block.Bytes()) || last {
				return nil
			}
		}
		return ctx.Err()
	}
}

func newWriter() *gzip.Writer { return gzip.NewWriter(nil) }

// pack returns block as one gzip member.
func pack(w *gzip.Writer, block []byte) ([]byte, error) {
	member := bytes.NewBuffer(make([]byte, 0, len(block)/2))
	w.Reset(member)
	_, err := w.Write(block)
	err = errors.Join(err, w.Close())
	return member.Bytes(), err
}
