package grainnats

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file is the stored format, which docs/queue.md describes and every
// later version must go on reading.

const (
	formatKey       = "grain-format" // in each stream's metadata
	formatVersion   = "1"
	acceptedLossKey = "grain-accepted-loss" // there too, after AcceptLoss

	itemPrefix    = "GRAIN_ITEMS_"
	historyPrefix = "GRAIN_HISTORY_"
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

func (n queueName) itemStream() string    { return itemPrefix + string(n) }
func (n queueName) historyStream() string { return historyPrefix + string(n) }

func (n queueName) itemSubject() string             { return "grain." + string(n) + ".items" }
func (n queueName) triedSubject(key string) string  { return "grain." + string(n) + ".tried." + key }
func (n queueName) failedSubject(key string) string { return "grain." + string(n) + ".failed." + key }

func (n queueName) itemSettings(maxPayload int64) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:       n.itemStream(),
		Subjects:   []string{n.itemSubject()},
		Retention:  jetstream.WorkQueuePolicy,
		Discard:    jetstream.DiscardNew,                        // the default drops the oldest items
		MaxMsgSize: int32(maxPayload - headroom + idHeaderSize), // for other publishers too
		Metadata:   map[string]string{formatKey: formatVersion},
	}
}

func (n queueName) historySettings() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              n.historyStream(),
		Subjects:          []string{n.triedSubject("*"), n.failedSubject("*")},
		MaxMsgsPerSubject: 1, // so that writing a record twice does no harm
		Metadata:          map[string]string{formatKey: formatVersion},
	}
}

// defaultSettings are what an embedded server gives a stream whose own are damaged.
func defaultSettings(stream string) (settings jetstream.StreamConfig) {
	if name, ok := strings.CutPrefix(stream, itemPrefix); ok {
		settings = queueName(name).itemSettings(server.MAX_PAYLOAD_SIZE)
	} else if name, ok := strings.CutPrefix(stream, historyPrefix); ok {
		settings = queueName(name).historySettings()
	}
	return settings
}

// consumerAPI names a request about the queue's consumer.
func (n queueName) consumerAPI(verb string) string {
	return "CONSUMER." + verb + "." + n.itemStream() + "." + consumerName
}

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
func itemKey(meta *nats.MsgMetadata) string {
	return fmt.Sprintf("%d-%d", meta.Sequence.Stream, meta.Timestamp.UnixNano())
}

// A record is what has happened to an item so far.
type record struct {
	Attempts int      `json:"attempts"`
	Error    string   `json:"error,omitempty"`
	Run      runState `json:"run,omitempty"`

	// Unseen means that a worker vanished with the item before it had a record.
	// That worker may have run it, or only fetched it.
	Unseen bool `json:"unseen,omitempty"`
}

// A runState marks an attempt that has begun and not reported its end.
type runState string

const (
	runShared runState = "shared" // beside any other items
	runAlone  runState = "alone"  // beside no other item in its process
)

func (r record) header() nats.Header { return nats.Header{recordHeader: {r.cut().encode()}} }

func (r record) encode() string {
	text, _ := json.Marshal(r) // strings and numbers always encode
	return string(text)
}

// cut shortens r's error to fit the headroom.
func (r record) cut() record {
	for len(r.encode()) > maxRecordSize {
		keep := min(len(r.Error)*7/8, maxRecordSize)
		r.Error = strings.ToValidUTF8(r.Error[:keep], "") + "..."
	}
	return r
}

// parseRecord gives a damaged record no attempts, and an error that says so.
func parseRecord(h nats.Header) (r record) {
	if err := json.Unmarshal([]byte(h.Get(recordHeader)), &r); err != nil {
		return record{Error: fmt.Sprintf("its %s header cannot be read: %v", recordHeader, err)}
	}
	return r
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
