package grainnats

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Answers to a delivery, as JetStream's protocol spells them.
const (
	answerDone  = "+ACK"
	answerBack  = "-NAK"
	answerLater = `-NAK {"delay": %d}`
)

// A delivery is an item in this worker's hands.
//
// The server's count of deliveries cannot stand for attempts: it also rises
// when an item is handed back, or was merely fetched by a worker that died. So
// attempts are counted in a record in the history stream. To keep the usual
// case free, a first delivery writes one only if it fails.
type delivery struct {
	msg     jetstream.Msg
	meta    *jetstream.MsgMetadata
	arrived time.Time
	repeat  bool // it may have been delivered before, and so may have a record

	// These belong to the task that runs the item.
	record    record
	recordSeq uint64 // where the record is stored; 0 if it is not
}

func (s *store) loadRecord(ctx context.Context, d *delivery) error {
	msg, err := s.lastInHistory(ctx, s.name.triedSubject(itemKey(d.meta)))
	if msg == nil {
		return err
	}
	d.record, _ = parseRecord(msg.Header) // if it is damaged, the count starts over
	d.recordSeq = msg.Sequence
	return nil
}

func (s *store) saveRecord(ctx context.Context, d *delivery) (err error) {
	d.recordSeq, err = s.writeHistory(ctx, s.name.triedSubject(itemKey(d.meta)), d.record, nil)
	return err
}

func (s *store) saveFailure(ctx context.Context, d *delivery) error {
	final := record{Attempts: d.record.Attempts, Error: d.record.Error}
	_, err := s.writeHistory(ctx, s.name.failedSubject(itemKey(d.meta)), final, d.msg.Data())
	return err
}

func (s *store) writeHistory(ctx context.Context, subject string, rec record, data []byte) (seq uint64, err error) {
	msg := &nats.Msg{Subject: subject, Header: rec.header(), Data: data}
	err = retry(ctx, s.nc, func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, msg)
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	return seq, err
}

// remove takes an item out of the queue for good, and then its record. In the
// other order, a crash between the two would grant all its attempts anew.
func (s *store) remove(ctx context.Context, d *delivery) error {
	if err := s.answer(ctx, d, answerDone); err != nil || d.recordSeq == 0 {
		return err
	}
	// A record left behind is never read again, so an error here costs only its few bytes.
	_ = retry(ctx, s.nc, func(ctx context.Context) error { return s.history.DeleteMsg(ctx, d.recordSeq) })
	return nil
}

// postpone has the server deliver an item again after its backoff.
func (s *store) postpone(ctx context.Context, d *delivery) error {
	return s.answer(ctx, d, fmt.Sprintf(answerLater, s.delayAfter(d.record.Attempts)))
}

// answer returns once the server has acted on the answer.
func (s *store) answer(ctx context.Context, d *delivery, answer string) error {
	return retry(ctx, s.nc, func(ctx context.Context) error {
		_, err := s.nc.RequestWithContext(ctx, d.msg.Reply(), []byte(answer))
		return err
	})
}

// answerOnce is for answers whose loss only delays or repeats an item. The
// server acts on answers in order, so this also waits for those sent before.
func (s *store) answerOnce(d *delivery, answer string) {
	if s.nc.IsConnected() {
		_, _ = s.nc.Request(d.msg.Reply(), []byte(answer), requestTimeout)
	}
}

// handBack makes items available to other workers at once.
func (s *store) handBack(items ...*delivery) {
	for i, d := range items {
		if i < len(items)-1 {
			_ = d.msg.Nak() // if this is lost, AckWait brings the item back
		} else {
			s.answerOnce(d, answerBack)
		}
	}
}
