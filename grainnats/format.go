package grainnats

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file is the stored format, which docs/queue.md describes and every
// later version must go on reading.

const (
	formatKey     = "grain-format" // in each stream's metadata
	formatVersion = "1"
	consumerName  = "workers"
	recordHeader  = "Grain-Record"

	// headroom is what an item must leave free of the server's largest message,
	// so that it still fits as a failure, with its record.
	headroom      = 8 << 10
	maxRecordSize = headroom - 256

	maxNameSize = 200 // with a prefix it becomes a folder's name, of 255 bytes at most
)

// A queueName gives the names of all that a queue keeps on the server.
type queueName string

func (n queueName) itemStream() string    { return "GRAIN_ITEMS_" + string(n) }
func (n queueName) historyStream() string { return "GRAIN_HISTORY_" + string(n) }

func (n queueName) itemSubject() string             { return "grain." + string(n) + ".items" }
func (n queueName) triedSubject(key string) string  { return "grain." + string(n) + ".tried." + key }
func (n queueName) failedSubject(key string) string { return "grain." + string(n) + ".failed." + key }

func (n queueName) check() error {
	switch {
	case n == "":
		return errors.New("invalid name: it is empty")
	case len(n) > maxNameSize:
		return fmt.Errorf("invalid name: it is longer than %d bytes", maxNameSize)
	case !utf8.ValidString(string(n)):
		return errors.New("invalid name: it is not UTF-8")
	}
	for _, r := range n {
		if !unicode.IsPrint(r) || strings.ContainsRune(` .*>/\`, r) {
			return fmt.Errorf(`invalid name: it contains %q, and may have no whitespace, control character or any of . * > / \`, r)
		}
	}
	return nil
}

// itemKey tells an item from all others. The time is there because sequence
// numbers start over if the stream of items is deleted and made anew.
func itemKey(meta *jetstream.MsgMetadata) string {
	return fmt.Sprintf("%d-%d", meta.Sequence.Stream, meta.Timestamp.UnixNano())
}

// A record is what has happened to an item so far.
type record struct {
	Attempts int      `json:"attempts"`
	Error    string   `json:"error,omitempty"`
	Run      runState `json:"run,omitempty"`
}

// A runState marks an attempt that has begun and not reported its end.
type runState string

const (
	runShared runState = "shared" // beside any other items
	runAlone  runState = "alone"  // beside no other item whose last attempt was cut short
)

// header encodes r, with its error cut to fit the headroom.
func (r record) header() nats.Header {
	for {
		text, _ := json.Marshal(r) // strings and numbers always encode
		if len(text) <= maxRecordSize {
			return nats.Header{recordHeader: {string(text)}}
		}
		keep := min(len(r.Error)*7/8, maxRecordSize)
		r.Error = strings.ToValidUTF8(r.Error[:keep], "") + "..."
	}
}

func parseRecord(h nats.Header) (record, error) {
	var r record
	if err := json.Unmarshal([]byte(h.Get(recordHeader)), &r); err != nil {
		return record{}, fmt.Errorf("its %s header cannot be read: %w", recordHeader, err)
	}
	return r, nil
}

func checkFormat(stream jetstream.StreamConfig) error {
	switch version := stream.Metadata[formatKey]; version {
	case formatVersion:
		return nil
	case "":
		return fmt.Errorf("stream %s exists and is not a grain queue", stream.Name)
	default:
		return fmt.Errorf("stream %s has format %q and this version of grainnats reads format %s: upgrade it", stream.Name, version, formatVersion)
	}
}
