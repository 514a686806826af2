package filestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/minio/highwayhash"
)

// A record in a block is, in little-endian: its length (4 bytes), sequence
// number (8), time (8), the subject's length (2), the subject, the headers'
// length (4) if it has any, the headers, the body and a checksum (8).
const (
	headerSize    = 22
	checksumSize  = 8
	tombstoneSize = headerSize + checksumSize

	hasHeadersBit = 1 << 31 // in the length
	erasedBit     = 1 << 63 // in the sequence number
	tombstoneBit  = 1 << 62
)

var le = binary.LittleEndian

// A block is one file of messages, and of tombstones for those that were removed.
type block struct {
	stream string // its folder
	number uint64
}

func listBlocks(stream string) ([]block, error) {
	entries, err := os.ReadDir(filepath.Join(stream, "msgs"))
	var numbers []uint64
	for _, entry := range entries {
		var n uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d.blk", &n); err == nil && filepath.Ext(entry.Name()) == ".blk" {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	blocks := make([]block, len(numbers))
	for i, n := range numbers {
		blocks[i] = block{stream, n}
	}
	return blocks, ignoreMissing(err)
}

func (b block) path() string {
	return filepath.Join(b.stream, "msgs", fmt.Sprintf("%d.blk", b.number))
}

func (b block) hash() hash.Hash {
	return newHash(fmt.Sprintf("%s-%d", filepath.Base(b.stream), b.number))
}

// newHash returns the checksum that the server uses for what has this name.
func newHash(name string) hash.Hash {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // it fails only for a key of another length
	return h
}

// A piece of a block is a sound record, or a run of bytes that are none.
type piece struct {
	bytes []byte
	sound bool
}

// seq returns a record's sequence number, and whether the record says that it was removed.
func (p piece) seq() (seq uint64, removed bool) {
	seq = le.Uint64(p.bytes[4:])
	return seq &^ (erasedBit | tombstoneBit), seq&(erasedBit|tombstoneBit) != 0
}

func (p piece) isTombstone() bool { return le.Uint64(p.bytes[4:])&tombstoneBit != 0 }

// read splits the block into pieces. Unlike the server, which cuts a block off
// at its first bad record, it finds the sound ones that follow.
func (b block) read() ([]piece, error) {
	data, err := os.ReadFile(b.path())
	if err != nil {
		return nil, err
	}
	h := b.hash()
	var pieces []piece
	for len(data) > 0 {
		n := soundLength(data, h)
		sound := n > 0
		if !sound {
			for n = 1; n < len(data) && (!plausible(data[n:]) || soundLength(data[n:], h) == 0); {
				n++
			}
		}
		pieces = append(pieces, piece{data[:n], sound})
		data = data[n:]
	}
	return pieces, nil
}

// plausible spares the search for the next record nearly all its checksums.
func plausible(data []byte) bool {
	return len(data) >= tombstoneSize && (le.Uint32(data) == tombstoneSize || bytes.HasPrefix(data[headerSize:], []byte("grain.")))
}

// soundLength returns the length of the record that data starts with, or 0 if there is none.
func soundLength(data []byte, h hash.Hash) int {
	if len(data) < tombstoneSize {
		return 0
	}
	length := int(le.Uint32(data) &^ hasHeadersBit)
	subjectEnd := headerSize + int(le.Uint16(data[20:]))
	bodyStart, bodyEnd := subjectEnd, length-checksumSize
	if le.Uint32(data)&hasHeadersBit != 0 {
		bodyStart += 4
	}
	if length > len(data) || bodyStart > bodyEnd {
		return 0
	}
	// The checksum leaves out the headers' length, so check where they end.
	if bodyStart > subjectEnd {
		n, rest := le.Uint32(data[subjectEnd:]), data[bodyStart:bodyEnd]
		if uint64(n) > uint64(len(rest)) || !bytes.HasSuffix(rest[:n], []byte("\r\n\r\n")) {
			return 0
		}
	}
	h.Reset()
	h.Write(data[4:20])
	h.Write(data[headerSize:subjectEnd])
	h.Write(data[bodyStart:bodyEnd])
	if !bytes.Equal(h.Sum(nil), data[bodyEnd:length]) {
		return 0
	}
	return length
}

// tombstones returns the contents of a block that removes these messages.
func (b block) tombstones(seqs []uint64) []byte {
	h := b.hash()
	var data []byte
	for _, seq := range seqs {
		var header [headerSize]byte
		le.PutUint32(header[:], tombstoneSize)
		le.PutUint64(header[4:], seq|tombstoneBit)
		le.PutUint64(header[12:], uint64(time.Now().UnixNano()))
		h.Reset()
		h.Write(header[4:20])
		data = h.Sum(append(data, header[:]...))
	}
	return data
}
