package embedded

import (
	"bytes"
	"encoding/json"
	"net"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// A tap is a client's connection that tells the ledgers of each removal before
// the server hears of it. It reads the NATS protocol, and so also sees what a
// program does on the connection without a Queue.
type tap struct {
	net.Conn
	server *Server
	rest   []byte // the start of an operation that is not complete yet
}

func (t *tap) Write(p []byte) (int, error) {
	t.rest = append(t.rest, p...)
	data, removals := t.rest, map[string]ledger.Entry{}
	for subject, body, n := nextOperation(data); n > 0; subject, body, n = nextOperation(data) {
		if data = data[n:]; strings.HasPrefix(subject, "$JS.") {
			t.read(subject, body, removals)
		}
	}
	t.rest = append(t.rest[:0], data...)
	for stream, e := range removals {
		t.server.Ledger(stream).Commit(e)
	}
	return t.Conn.Write(p)
}

// nextOperation returns the length of the first operation in data, or 0 if it is
// not complete. If it publishes a message, that has the subject and the body.
func nextOperation(data []byte) (subject string, body []byte, n int) {
	n = bytes.IndexByte(data, '\n') + 1
	// PUB subject [reply] size, or HPUB subject [reply] headerSize size
	words := strings.Fields(string(data[:n]))
	if len(words) < 3 || words[0] != "PUB" && words[0] != "HPUB" {
		return "", nil, n
	}
	var headerSize int
	size, _ := strconv.Atoi(words[len(words)-1])
	if words[0] == "HPUB" {
		headerSize, _ = strconv.Atoi(words[len(words)-2])
	}
	if end := n + size + len("\r\n"); end <= len(data) {
		return words[1], data[n+headerSize : n+size], end
	}
	return "", nil, 0
}

// read adds what a request to JetStream may remove to removals, by stream.
func (t *tap) read(subject string, body []byte, removals map[string]ledger.Entry) {
	dot := strings.LastIndexByte(subject, '.')
	operation, stream, blind := subject[:dot], subject[dot+1:], false
	var request struct {
		jetstream.StreamConfig
		Seq uint64 `json:"seq"`
	}
	_ = json.Unmarshal(body, &request) // it is an answer to a delivery, or the server refuses it too
	switch answered, err := (&nats.Msg{Reply: subject, Sub: new(nats.Subscription)}).Metadata(); {
	case err == nil && !bytes.HasPrefix(body, []byte("-NAK")) && !bytes.HasPrefix(body, []byte("+WPI")):
		stream, request.Seq = answered.Stream, answered.Sequence.Stream
	case operation == "$JS.API.STREAM.CREATE", operation == "$JS.API.STREAM.UPDATE":
		blind = removesByItself(request.StreamConfig)
	case operation == "$JS.API.STREAM.PURGE", operation == "$JS.API.STREAM.RESTORE":
		blind = true
	case operation == "$JS.API.STREAM.DELETE":
		t.server.resetLedger(stream, nil)
		delete(removals, stream)
	case operation != "$JS.API.STREAM.MSG.DELETE":
		return
	}
	if e := removals[stream]; (blind || request.Seq > 0) && t.server.folder.looksAfter(stream) {
		e.Gone.Add(ledger.Range{request.Seq, request.Seq})
		e.Blind = e.Blind || blind
		removals[stream] = e
	}
}

// removesByItself reports whether an operator has set a stream to drop messages unasked.
func removesByItself(c jetstream.StreamConfig) bool {
	return c.MaxAge > 0 || c.AllowMsgTTL || c.AllowRollup || c.Retention == jetstream.InterestPolicy ||
		c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0) ||
		c.Retention == jetstream.WorkQueuePolicy && c.MaxMsgsPerSubject > 0
}
