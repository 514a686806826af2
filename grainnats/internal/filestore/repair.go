package filestore

import (
	"errors"
	"os"
	"path/filepath"
)

// Repair leaves the stream with every message that can be read. It first copies
// the damaged files into the folder keep. If it is cut short, the next Check
// finds what is left to do.
func (r *Report) Repair(keep string) error {
	for _, path := range r.Damaged() {
		if err := r.backUp(path, keep); err != nil {
			return err
		}
	}
	if len(r.bury) > 0 {
		b := block{r.stream, r.nextBlock}
		if err := writeFile(b.path(), b.tombstones(r.bury)); err != nil {
			return err
		}
	}
	if len(r.bury)+len(r.rewrite) > 0 {
		if err := ignoreMissing(os.Remove(indexPath(r.stream))); err != nil {
			return err
		}
	}
	for _, b := range r.rewrite {
		if err := b.dropBadBytes(); err != nil {
			return err
		}
	}
	for _, path := range r.remove {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) backUp(path, keep string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	name, err := filepath.Rel(filepath.Dir(r.stream), path)
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(keep, name), data)
}

func (b block) dropBadBytes() error {
	pieces, err := b.read()
	if err != nil {
		return err
	}
	var data []byte
	for _, p := range pieces {
		if p.sound {
			data = append(data, p.bytes...)
		}
	}
	if len(data) == 0 {
		return os.Remove(b.path())
	}
	return writeFile(b.path(), data)
}

// writeFile replaces a file whole, or not at all.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
