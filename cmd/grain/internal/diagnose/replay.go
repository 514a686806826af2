package diagnose

import (
	"io"
	"io/fs"
	"os"
	"sync"
)

// A replay gives a program the same standard input on each of its runs. What is
// typed at a terminal must be typed again.
type replay struct {
	input io.Reader
	start int64 // of a file

	// Of a pipe, spool keeps what has been read so far. The rest is read only as a
	// program takes it, since it may never end.
	spool *os.File
	mu    sync.Mutex
}

// record prepares for more runs than one.
func (r *replay) record() (err error) {
	if file, ok := r.input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && (info.Mode().IsRegular() || info.Mode()&fs.ModeCharDevice != 0) {
			r.start, _ = file.Seek(0, io.SeekCurrent) // a terminal has no position
			return nil
		}
	}
	r.spool, err = os.CreateTemp("", "grain-input-")
	return err
}

// open returns the input for one run, and a function to call after it.
func (r *replay) open(again bool) (stdin io.Reader, done func(), err error) {
	if r.spool == nil {
		if file, ok := r.input.(*os.File); ok && again {
			_, _ = file.Seek(r.start, io.SeekStart) // as in record
		}
		return r.input, func() {}, nil
	}
	// With a file for its input, the end of a program does not wait for the input's.
	in, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	go func() {
		_, _ = io.Copy(w, &playback{replay: r}) // the program need not read it all
		_ = w.Close()
	}()
	return in, func() { _ = in.Close() }, nil
}

// A playback reads the spool, and adds to it from the input when it is at its end.
type playback struct {
	*replay
	offset int64
}

func (r *playback) Read(p []byte) (n int, err error) {
	defer func() { r.offset += int64(n) }()
	if n, _ := r.spool.ReadAt(p, r.offset); n > 0 {
		return n, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n, _ := r.spool.ReadAt(p, r.offset); n > 0 { // the reader of an earlier run got it
		return n, nil
	}
	return io.TeeReader(r.input, r.spool).Read(p)
}

func (r *replay) close() {
	if r.spool != nil {
		_ = r.spool.Close() // it is of no more use
		_ = os.Remove(r.spool.Name())
	}
}
