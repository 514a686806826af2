package filestore

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// After a crash, a block that was cut short looks like one whose last write was
// torn. The mark tells them apart: it is the highest sequence number that a
// sender was told is stored. It needs no sync, since an older one is true as
// well. It lies in the stream's folder, and so is deleted with the stream.
const (
	markFile = "grain.stored"
	markSize = 16 // the number, and its complement as a check
)

// RaiseMark notes that the stream in this folder has stored the message seq.
// Calls for one stream must not overlap.
func RaiseMark(stream string, seq uint64) error {
	f, err := os.OpenFile(filepath.Join(stream, markFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	var data [markSize]byte
	if n, _ := io.ReadFull(f, data[:]); parseMark(data[:n]) < seq {
		le.PutUint64(data[:], seq)
		le.PutUint64(data[8:], ^seq)
		_, err = f.WriteAt(data[:], 0)
	}
	return errors.Join(err, f.Close())
}

func parseMark(data []byte) uint64 {
	if len(data) != markSize || le.Uint64(data) != ^le.Uint64(data[8:]) {
		return 0
	}
	return le.Uint64(data)
}
