package embedded

import (
	"bytes"
	"encoding/json"
	"net"
	"strconv"
	"strings"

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
	data := p
	if len(t.rest) > 0 {
		data = append(t.rest, p...) //nolint:gocritic // t.rest is replaced below
	}
	removals := map[string]ledger.Entry{}
	for {
		subject, body, n := nextOperation(data)
		if n == 0 {
			break
		}
		if data = data[n:]; strings.HasPrefix(subject, "$JS.") {
			t.read(strings.Split(subject, ".")[1:], body, removals)
		}
	}
	t.rest = bytes.Clone(data)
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
func (t *tap) read(subject []string, body []byte, removals map[string]ledger.Entry) {
	stream := subject[len(subject)-1]
	var request struct {
		jetstream.StreamConfig
		Seq uint64 `json:"seq"`
	}
	var blind bool
	switch operation := strings.Join(subject[:len(subject)-1], "."); {
	case subject[0] == "ACK" && len(subject) >= 8:
		// ACK.[domain.account.]stream.consumer.deliveries.sequence, and three or four more
		if len(subject) > 8 {
			subject = subject[2:]
		}
		if bytes.HasPrefix(body, []byte("-NAK")) || bytes.HasPrefix(body, []byte("+WPI")) {
			return
		}
		stream = subject[1]
		request.Seq, _ = strconv.ParseUint(subject[4], 10, 64)
	case operation == "API.STREAM.MSG.DELETE":
		_ = json.Unmarshal(body, &request) // or the server refuses it too
	case operation == "API.STREAM.CREATE", operation == "API.STREAM.UPDATE":
		_ = json.Unmarshal(body, &request)
		blind = removesByItself(request.StreamConfig)
	case operation == "API.STREAM.PURGE", operation == "API.STREAM.RESTORE":
		blind = true
	case operation == "API.STREAM.DELETE":
		t.server.resetLedger(stream, nil)
		delete(removals, stream)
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
