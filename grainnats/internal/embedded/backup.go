package embedded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// errUnreadable means that the server gave up on a stream because of what is in its files.
var errUnreadable = errors.New("the server cannot read it")

// contents are what a server can read of a stream.
type contents struct {
	config    jetstream.StreamConfig
	counted   uint64 // how many messages the server believes it has
	last      uint64 // the highest sequence number that it has given out
	readable  ledger.Set
	unwanted  ledger.Set // garbled or finished, and so to be deleted
	done      ledger.Set // according to the consumers of a work queue
	consumers []jetstream.ConsumerConfig
}

// backUp has the server write a backup of a stream to w. The server checks
// each message as it reads it, and leaves out those that are damaged.
func (in *instance) backUp(request server.JSApiStreamSnapshotRequest, stream string, w io.Writer) error {
	nc := in.js.Conn()
	chunks, err := nc.SubscribeSync(nats.NewInbox())
	if err != nil {
		return err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	request.DeliverSubject = chunks.Subject
	body, _ := json.Marshal(request) // a string and a flag always encode
	reply, err := nc.Request(fmt.Sprintf(server.JSApiStreamSnapshotT, stream), body, patience)
	if err != nil {
		return err
	}
	var response server.ApiResponse
	if err := errors.Join(json.Unmarshal(reply.Data, &response), response.ToError()); err != nil {
		return err
	}
	for {
		chunk, err := chunks.NextMsg(patience)
		if err != nil {
			return err
		}
		if len(chunk.Data) == 0 {
			switch status, text := chunk.Header.Get("Status"), chunk.Header.Get("Description"); status {
			case "", "204":
				return nil
			case "500":
				return fmt.Errorf("%w: %s", errUnreadable, text)
			default:
				return fmt.Errorf("the server ended its backup with %s %s", status, text)
			}
		}
		_ = chunk.Respond(nil) // this asks for more; the last chunk takes no answer
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
	}
}

// read lists a stream's messages from a backup, which is much faster than asking for each.
func (in *instance) read(stream jetstream.Stream) (contents, error) {
	info := stream.CachedInfo()
	c := contents{config: info.Config, counted: info.State.Msgs, last: info.State.LastSeq}
	r, w := io.Pipe()
	sent := make(chan error)
	go func() {
		err := in.backUp(server.JSApiStreamSnapshotRequest{}, info.Config.Name, w)
		w.Close()
		sent <- err
	}()
	backup := archive.NewReader(s2.NewReader(r))
	entry, err := backup.Next()
	for err == nil && entry.Name != "" { // an entry without a name marks the end
		if err = c.add(entry, backup); err == nil {
			entry, err = backup.Next()
		}
	}
	_, _ = io.Copy(io.Discard, r) // a pipe that is closed in good order gives no error
	return c, cmp.Or(<-sent, err)
}

func (c *contents) add(entry *archive.Header, body io.Reader) error {
	switch {
	case entry.Sequence > 0:
		header := make([]byte, entry.HeaderSize)
		if _, err := io.ReadFull(body, header); err != nil {
			return err
		}
		if len(header) > 0 && !bytes.HasSuffix(header, []byte("\r\n\r\n")) {
			c.unwanted.Add(entry.Sequence, entry.Sequence) // no checksum covers the headers' length
		} else {
			c.readable.Add(entry.Sequence, entry.Sequence)
		}
	case strings.HasPrefix(entry.Name, "consumers/") && c.config.Retention == jetstream.WorkQueuePolicy:
		var consumer struct {
			Config jetstream.ConsumerConfig `json:"config"`
			State  server.ConsumerState     `json:"state"`
		}
		if err := json.NewDecoder(body).Decode(&consumer); err != nil {
			return err
		}
		c.done = ledger.UpTo(consumer.State.Delivered.Stream).Minus(ledger.Of(slices.Sorted(maps.Keys(consumer.State.Pending))...))
		c.consumers = append(c.consumers, consumer.Config)
	}
	return nil
}

// restore makes a stream from a backup without consumers, and gives it new ones.
// Its messages keep their numbers and times.
func (in *instance) restore(c contents, backup io.Reader) error {
	var config server.StreamConfig
	text, err := json.Marshal(c.config)
	if err := errors.Join(err, json.Unmarshal(text, &config)); err != nil {
		return err
	}
	if _, err := in.GlobalAccount().RestoreStreamV2(&config, backup); err != nil {
		return err
	}
	for _, consumer := range c.consumers {
		if _, err := in.js.CreateConsumer(context.Background(), config.Name, consumer); err != nil {
			return err
		}
	}
	return in.deleteUnwanted(c)
}

func (in *instance) deleteUnwanted(c contents) error {
	stream, err := in.js.Stream(context.Background(), c.config.Name)
	for _, r := range c.unwanted {
		for seq := r[0]; seq <= r[1] && err == nil; seq++ {
			err = stream.DeleteMsg(context.Background(), seq)
		}
	}
	return err
}
