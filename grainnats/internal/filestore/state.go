package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/avl"
)

// An index is what a stream held when the server last wrote msgs/index.db,
// which it does every two minutes and when it stops.
type index struct {
	first, last  uint64
	live         avl.SequenceSet
	lastBlock    uint64
	lastChecksum []byte
}

func indexPath(stream string) string { return filepath.Join(stream, "msgs", "index.db") }

// parseIndex returns nil for an index that cannot be used. The server then makes a new one.
func parseIndex(name string, data []byte) *index {
	const magic, version = 11, 4
	end := len(data) - checksumSize
	if end < 2 || data[0] != magic || data[1] != version || !bytes.Equal(checksum(name, data[:end]), data[end:]) {
		return nil
	}
	r := reader{data: data[2:end]}
	x := new(index)
	r.skip(2) // messages, bytes
	x.first = r.next()
	r.skip(1) // time
	x.last = r.next()
	r.skip(1)
	for range r.count() { // subjects
		r.take(r.count())
		r.skip(3)
	}
	for range r.count() { // blocks
		r.skip(2) // number, bytes
		first, _, last, _, holes := r.next(), r.next(), r.next(), r.next(), r.next()
		r.skip(2) // messages with a time to live, or a schedule
		removed := new(avl.SequenceSet)
		if holes > 0 {
			set, n, err := avl.Decode(r.data)
			if err != nil {
				return nil
			}
			removed = set
			r.take(n)
		}
		for seq := max(first, 1); seq <= last; seq++ {
			if !removed.Exists(seq) {
				x.live.Insert(seq)
			}
		}
	}
	x.lastBlock, x.lastChecksum = r.next(), r.take(checksumSize)
	if r.failed {
		return nil
	}
	return x
}

// A consumerState says which messages are done. The server saves it about 100 ms late.
type consumerState struct {
	ackFloor, delivered uint64
	pending             map[uint64]bool
}

func (c consumerState) done(seq uint64) bool { return seq <= c.delivered && !c.pending[seq] }

// parseConsumerState is strict, because the file has no checksum.
func parseConsumerState(data []byte) (c consumerState, ok bool) {
	const magic, version = 22, 2
	if len(data) < 2 || data[0] != magic || data[1] != version {
		return c, len(data) == 0
	}
	r := reader{data: data[2:]}
	_, c.ackFloor, _, c.delivered = r.next(), r.next(), r.next(), r.next()
	c.pending = map[uint64]bool{}
	ok = c.ackFloor <= c.delivered
	if n := r.count(); n > 0 {
		r.skip(1) // the base of the times
		for range n {
			seq := c.ackFloor + r.next()
			c.pending[seq] = true
			ok = ok && seq <= c.delivered
			r.skip(2)
		}
	}
	r.skip(2 * r.count()) // counts of deliveries
	return c, ok && !r.failed && len(r.data) == 0
}

// readSettings returns the JSON of a stream's or consumer's settings, or else the files that are damaged.
func readSettings(dir, name string) (settings []byte, damaged []string, err error) {
	var contents [2][]byte
	for i, file := range []string{server.JetStreamMetaFile, server.JetStreamMetaFileSum} {
		path := filepath.Join(dir, file)
		if contents[i], err = os.ReadFile(path); err == nil {
			damaged = append(damaged, path)
		} else if ignoreMissing(err) != nil {
			return nil, nil, err
		}
	}
	if hex.EncodeToString(checksum(name, contents[0])) != string(contents[1]) {
		return nil, damaged, nil
	}
	return contents[0], nil, nil
}

func checksum(name string, data []byte) []byte {
	h := newHash(name)
	h.Write(data)
	return h.Sum(nil)
}

// readIfThere reads a file that need not exist.
func readIfThere(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return data, ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// A reader reads varints. Past the end it gives zeros, and has failed.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) next() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.failed = true
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) skip(n int) {
	for range n {
		r.next()
	}
}

// count reads how many things follow, each of at least a byte.
func (r *reader) count() int {
	n := r.next()
	if n > uint64(len(r.data)) {
		r.failed = true
		return 0
	}
	return int(n)
}

func (r *reader) take(n int) (taken []byte) {
	if n > len(r.data) {
		r.failed = true
		return nil
	}
	taken, r.data = r.data[:n], r.data[n:]
	return taken
}
