package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
)

// sample returns n bytes in which every block is different.
func sample(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(i / 5000)
	}
	return data
}

func TestEveryVersionRoundTrips(t *testing.T) {
	for _, size := range []int{0, 1, blockSize, 3*blockSize + 1} {
		input := sample(size)
		for _, v := range versions {
			var packed bytes.Buffer
			if err := v.compress(t.Context(), &packed, bytes.NewReader(input)); err != nil {
				t.Fatal(err)
			}
			r, err := gzip.NewReader(&packed)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, input) {
				t.Errorf("%s: %d bytes came back as %d other ones, error %v", v.name, size, len(got), err)
			}
		}
	}
}

func TestGzipAcceptsTheOutput(t *testing.T) {
	if _, err := exec.LookPath("gzip"); err != nil {
		t.Skip(err)
	}
	for _, size := range []int{0, 2*blockSize + 1} {
		var packed bytes.Buffer
		if err := compress(t.Context(), &packed, bytes.NewReader(sample(size))); err != nil {
			t.Fatal(err)
		}
		check := exec.Command("gzip", "-t")
		check.Stdin = &packed
		if out, err := check.CombinedOutput(); err != nil {
			t.Errorf("gzip -t on %d bytes: %v\n%s", size, err, out)
		}
	}
}

func TestReadErrorIsNotTakenForTheEnd(t *testing.T) {
	for _, v := range versions {
		src := io.MultiReader(strings.NewReader("cut short"), iotest.ErrReader(io.ErrUnexpectedEOF))
		if err := v.compress(t.Context(), io.Discard, src); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: error = %v, want the reader's", v.name, err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestWriteErrorStopsTheReading(t *testing.T) {
	for _, v := range versions {
		r, closed := io.Pipe()
		r.Close()
		if err := v.compress(t.Context(), closed, endless{}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: error = %v, want the writer's", v.name, err)
		}
	}
}
