package embedded

import (
	"bytes"
	"cmp"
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

// backUp asks the server for a backup of a stream, and calls use with it as it
// arrives. The server checks each message, and leaves out the damaged ones.
func (in *instance) backUp(stream string, consumers bool, use func(*server.StreamConfig, io.Reader) error) error {
	nc := in.js.Conn()
	chunks, err := nc.SubscribeSync(nats.NewInbox())
	if err != nil {
		return err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	request := fmt.Appendf(nil, `{"deliver_subject": %q, "no_consumers": %t}`, chunks.Subject, !consumers)
	reply, err := nc.Request(fmt.Sprintf(server.JSApiStreamSnapshotT, stream), request, patience)
	if err != nil {
		return err
	}
	var response server.JSApiStreamSnapshotResponse
	if err := errors.Join(json.Unmarshal(reply.Data, &response), response.ToError()); err != nil {
		return err
	}
	r, w := io.Pipe()
	go func() {
		chunk, err := chunks.NextMsg(patience)
		for ; err == nil && len(chunk.Data) > 0; chunk, err = chunks.NextMsg(patience) {
			_ = chunk.Respond(nil)     // this asks for more; the last chunk takes no answer
			_, _ = w.Write(chunk.Data) // r is read to its end
		}
		if err == nil && chunk.Header.Get("Status") == "500" {
			err = fmt.Errorf("%w: %s", errUnreadable, chunk.Header.Get("Description"))
		}
		w.CloseWithError(err)
	}()
	err = use(response.Config, r)
	_, cause := io.Copy(io.Discard, r)
	return cmp.Or(cause, err)
}

// contents are what a server can read of a stream.
type contents struct {
	readable  ledger.Set
	unwanted  ledger.Set // garbled or finished, and so to be deleted
	done      ledger.Set // according to the consumers of a work queue
	consumers []jetstream.ConsumerConfig
}

// read fills c from a backup, which is much faster than asking for each message.
func (c *contents) read(config *server.StreamConfig, r io.Reader) error {
	for backup := archive.NewReader(s2.NewReader(r)); ; {
		switch entry, err := backup.Next(); {
		case err != nil || entry.Name == "": // an entry without a name marks the end
			return err
		case entry.Sequence > 0:
			header, set := make([]byte, entry.HeaderSize), &c.readable
			if _, err := io.ReadFull(backup, header); err != nil {
				return err
			}
			if len(header) > 0 && !bytes.HasSuffix(header, []byte("\r\n\r\n")) {
				set = &c.unwanted // no checksum covers the headers' length
			}
			set.Add(ledger.Range{entry.Sequence, entry.Sequence})
		case strings.HasPrefix(entry.Name, "consumers/") && config.Retention == server.WorkQueuePolicy:
			var consumer struct {
				Config jetstream.ConsumerConfig `json:"config"`
				State  server.ConsumerState     `json:"state"`
			}
			if err := json.NewDecoder(backup).Decode(&consumer); err != nil {
				return err
			}
			c.done = ledger.UpTo(consumer.State.Delivered.Stream).Minus(ledger.Of(slices.Collect(maps.Keys(consumer.State.Pending))...))
			c.consumers = append(c.consumers, consumer.Config)
		}
	}
}
