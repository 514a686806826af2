// Package filestore checks and repairs the folder of one stream while no
// nats-server has it open.
//
// The server cannot be left to do that. It cuts a block off at its first bad
// record, which destroys both the evidence and the sound records that follow,
// and mostly does not know how many messages that cost.
package filestore

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/avl"
)

// A Report is what is wrong with a stream's folder, and how to mend it.
type Report struct {
	Lost  int  // messages that were stored, are not done, and cannot be read
	Exact bool // if not, some of Lost may have been done

	stream    string
	rewrite   []block  // to lose their bad bytes
	remove    []string // settings and state, which can be made anew
	bury      []uint64 // to get tombstones
	nextBlock uint64
}

// Damaged lists the files that hold bad bytes.
func (r *Report) Damaged() []string {
	files := slices.Clone(r.remove)
	for _, b := range r.rewrite {
		files = append(files, b.path())
	}
	return files
}

// Check reads the stream's folder and changes nothing. crashed says that the
// last server to use it did not stop in good order.
func Check(stream string, crashed bool) (*Report, error) {
	c := &checker{Report: Report{stream: stream}}
	if err := c.readSettings(); err != nil {
		return nil, err
	}
	if c.config.Compression != server.NoCompression { // an operator's choice, which no queue is made with
		return &c.Report, nil
	}
	for _, read := range []func() error{c.readBlocks, c.readIndex, c.readConsumer} {
		if err := read(); err != nil {
			return nil, err
		}
	}
	// An index that the blocks have not outgrown lists just what must be there.
	c.Exact = !crashed && c.index != nil && c.index.last == c.last && c.index.lastBlock >= c.lastBlock
	c.checkConsumer()
	c.planRepair(c.findLost())
	return &c.Report, nil
}

type checker struct {
	Report
	config server.StreamConfig
	index  *index
	last   uint64 // the highest sequence number known to have been stored

	consumer     consumerState
	consumerFile string // "" unless this is a work queue with a consumer

	// What the blocks hold.
	present, removed        avl.SequenceSet
	highest, highestRemoved uint64
	gaps                    []gap
	lastBlock               uint64
	lastChecksum            []byte
	tornTail                bool // the last block's only bad bytes are at its end
}

// A gap is the sequence numbers that a run of bad bytes may have held.
type gap struct{ after, before uint64 }

func (c *checker) readSettings() error {
	settings, damaged, err := readSettings(c.stream, filepath.Base(c.stream))
	c.remove = damaged
	if settings == nil {
		return err
	}
	return json.Unmarshal(settings, &c.config)
}

func (c *checker) readBlocks() error {
	blocks, err := listBlocks(c.stream)
	if err != nil {
		return err
	}
	var previous uint64 // the latest message
	closed := 0         // how many gaps have had a message after them
	for _, b := range blocks {
		pieces, err := b.read()
		if err != nil {
			return err
		}
		if len(pieces) == 0 { // cut to nothing, or made just before a crash
			pieces = []piece{{}}
		}
		bad := 0
		for _, p := range pieces {
			if !p.sound {
				bad++
				c.gaps = append(c.gaps, gap{previous, math.MaxUint64})
				continue
			}
			seq, removed := p.seq()
			c.highest = max(c.highest, seq)
			if removed {
				c.removed.Insert(seq)
				c.highestRemoved = max(c.highestRemoved, seq)
			} else {
				c.present.Insert(seq)
			}
			if !p.isTombstone() {
				for previous = seq; closed < len(c.gaps); closed++ {
					c.gaps[closed].before = seq
				}
			}
		}
		if bad > 0 {
			c.rewrite = append(c.rewrite, b)
		}
		end := pieces[len(pieces)-1]
		c.lastBlock, c.tornTail = b.number, bad == 1 && !end.sound
		c.lastChecksum = bytes.Clone(end.bytes[max(len(end.bytes)-checksumSize, 0):])
	}
	return nil
}

func (c *checker) readIndex() error {
	data, err := readIfThere(indexPath(c.stream))
	if err != nil {
		return err
	}
	c.last, c.nextBlock = c.highest, c.lastBlock+1
	if c.index = parseIndex(filepath.Base(c.stream), data); c.index != nil {
		c.last = max(c.last, c.index.last)
	}
	data, err = readIfThere(filepath.Join(c.stream, markFile))
	c.last = max(c.last, parseMark(data))
	return err
}

func (c *checker) readConsumer() error {
	entries, err := os.ReadDir(filepath.Join(c.stream, "obs"))
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() })
	if c.config.Retention != server.WorkQueuePolicy || len(entries) != 1 {
		return ignoreMissing(err)
	}
	dir := filepath.Join(c.stream, "obs", entries[0].Name())
	_, damaged, err := readSettings(dir, filepath.Base(c.stream)+"/"+entries[0].Name())
	if err != nil {
		return err
	}
	c.remove = append(c.remove, damaged...)
	c.consumerFile = filepath.Join(dir, "o.dat")
	data, err := readIfThere(c.consumerFile)
	var ok bool
	if c.consumer, ok = parseConsumerState(data); !ok {
		c.resetConsumer()
	}
	return err
}

// checkConsumer resets a consumer that would pass over messages that are not done.
func (c *checker) checkConsumer() {
	skips := c.consumer.delivered > c.last
	if c.Exact {
		c.index.live.Range(func(seq uint64) bool {
			skips = skips || c.consumer.done(seq) && !c.removed.Exists(seq)
			return !skips && seq < c.consumer.delivered
		})
	}
	if skips {
		c.resetConsumer()
	}
}

// resetConsumer has every message in the stream delivered anew.
func (c *checker) resetConsumer() {
	c.consumer = consumerState{}
	c.remove = append(c.remove, c.consumerFile)
}

// done reports whether something other than a tombstone says that seq is no longer wanted.
func (c *checker) done(seq uint64) bool {
	return c.consumer.done(seq) || c.index != nil && seq <= c.index.last && !c.index.live.Exists(seq)
}

func (c *checker) findLost() *avl.SequenceSet {
	floor := c.consumer.ackFloor
	if c.index != nil {
		floor = max(floor+1, c.index.first) - 1
	}
	missing := func(g gap) *avl.SequenceSet {
		set := new(avl.SequenceSet)
		for seq := max(g.after, floor) + 1; seq < g.before && seq <= c.last; seq++ {
			if !c.present.Exists(seq) && !c.removed.Exists(seq) && !c.done(seq) {
				set.Insert(seq)
			}
		}
		return set
	}
	if c.Exact {
		return missing(gap{0, math.MaxUint64})
	}

	// Without an index a missing number proves little, since the server deletes
	// blocks that are done. But it always keeps a trace of the last message.
	lost := missing(gap{c.highest, math.MaxUint64})
	for _, g := range c.gaps {
		lost.Union(missing(g))
	}
	// And a work queue removes nothing that it has not delivered. The one
	// message that empties a block leaves no tombstone to show that it was.
	if c.consumerFile != "" && c.config.MaxAge == 0 {
		if set := missing(gap{max(c.consumer.delivered, c.highestRemoved), math.MaxUint64}); set.Size() > 1 {
			lost.Union(set)
		}
	}
	return lost
}

func (c *checker) planRepair(lost *avl.SequenceSet) {
	if c.Lost = lost.Size(); c.Lost == 0 && c.tornTail {
		c.rewrite = c.rewrite[:len(c.rewrite)-1] // the server cuts that off itself
	}
	if c.Exact && c.Lost == 0 && len(c.rewrite) == 0 && bytes.Equal(c.lastChecksum, c.index.lastChecksum) {
		return // the server will go by the index
	}
	// It will go by the blocks, where what is done must have a tombstone, or it
	// would come back, and stay for ever behind the consumer.
	c.present.Range(func(seq uint64) bool {
		if c.consumerFile != "" && c.done(seq) && !c.removed.Exists(seq) {
			c.bury = append(c.bury, seq)
		}
		return true
	})
	if c.Lost > 0 { // so that this loss is not found again
		_, highest := lost.MinMax()
		c.bury = append(c.bury, highest)
	}
	if c.last > c.highest { // so that no sequence number is used twice
		c.bury = append(c.bury, c.last)
	}
}
