package grainnats

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Answers to a delivery, as JetStream's protocol spells them.
const (
	ack        = "+ACK"
	nak        = "-NAK"
	nakDelayed = `-NAK {"delay": %d}`
	inProgress = "+WPI"
)

// A delivery is an item that this worker has fetched.
//
// The server's count of deliveries cannot stand for attempts: it also rises when
// an item is returned unstarted. So attempts are counted in a record in the
// history stream. To keep the usual case fast, a first delivery that succeeds has none.
type delivery struct {
	msg     *nats.Msg
	meta    *nats.MsgMetadata
	arrived time.Time

	// These belong to the task that runs the item.
	record    record
	recordSeq uint64 // where the record is stored; 0 if it is not
	refusals  int    // see unsavedRecord
}

// newDelivery returns nil for a message that did not come from the queue.
func newDelivery(msg *nats.Msg) *delivery {
	meta, err := msg.Metadata()
	if err != nil {
		return nil
	}
	return &delivery{msg: msg, meta: meta, arrived: time.Now()}
}

// tell sends an answer whose loss only delays or repeats the item.
func (d *delivery) tell(answer string) { _ = d.msg.Respond([]byte(answer)) }

// loadRecord reads what has happened to an item. begun is what an embedded server knows of it.
func (s *store) loadRecord(ctx context.Context, d *delivery, begun bool) error {
	key := itemKey(d.meta)
	msg, err := s.readHistory(ctx, s.name.triedSubject(key), 0, headroom)
	switch {
	case err != nil:
		return err
	case msg != nil:
		d.record, d.recordSeq = parseRecord(msg.Header), msg.Sequence
		// An item that may only have been fetched keeps all its attempts, until one more is cut short.
		if d.record.Unseen && d.record.Run != "" {
			d.record.Attempts, d.record.Unseen = d.record.Attempts+1, false
		}
	case begun:
		d.record = record{Attempts: 1, Run: runShared}
	case s.local == nil:
		d.record = record{Unseen: true, Run: runShared}
	}
	if unsaved, ok := s.unsaved.take(key); ok && unsaved.Attempts >= d.record.Attempts {
		d.record, d.refusals = unsaved.record, unsaved.refusals
	}
	return nil
}

func (s *store) saveRecord(ctx context.Context, d *delivery) error {
	seq, err := s.writeHistory(ctx, s.name.triedSubject(itemKey(d.meta)), d.recordSeq, d.record, nil)
	d.recordSeq = cmp.Or(seq, d.recordSeq) // it is 0 if nothing was stored
	return err
}

// remove takes an item out of the queue for good, and then its record. In the
// other order, a crash between the two would grant all its attempts anew.
func (s *store) remove(ctx context.Context, d *delivery) error {
	if err := s.answer(ctx, d, ack); err != nil || d.recordSeq == 0 {
		return err
	}
	// A record left behind is never read again, so an error here costs only its few bytes.
	if err := s.deleteFromHistory(ctx, d.recordSeq); errors.Is(err, nats.ErrPermissionViolation) {
		slog.Warn("grainnats: cannot delete the record of a finished item", "queue", s.name, "cause", err)
	}
	return nil
}

// answer returns once the server has acted on the answer.
func (s *store) answer(ctx context.Context, d *delivery, answer string) error {
	return s.retry(ctx, request{subject: d.msg.Reply}, func(ctx context.Context) error {
		_, err := s.nc.RequestWithContext(ctx, d.msg.Reply, []byte(answer))
		return err
	})
}

// answerBriefly is tell, and waits a while for the server. That acts on answers
// in order, so this also waits for those sent before.
func (s *store) answerBriefly(d *delivery, answer string) {
	if s.nc.IsConnected() {
		_, _ = s.nc.Request(d.msg.Reply, []byte(answer), firstAnswerWait)
	}
}

// requeue makes items that have not started available to other workers at once.
func (s *store) requeue(items ...*delivery) {
	s.noteUnstarted(items)
	for i, d := range items {
		if i < len(items)-1 {
			d.tell(nak)
		} else {
			s.answerBriefly(d, nak)
		}
	}
}

// noteUnstarted gives new items a record of no attempts, so that their next
// worker does not take them for items whose worker died.
func (s *store) noteUnstarted(items []*delivery) {
	if s.local != nil { // it knows which have begun
		return
	}
	var keys []string
	var msgs []*nats.Msg
	for _, d := range items {
		if key := itemKey(d.meta); d.meta.NumDelivered == 1 {
			header := record{}.header()
			header.Set(jetstream.ExpectedLastSubjSeqHeader, "0") // another worker may have the item by now
			keys, msgs = append(keys, key), append(msgs, &nats.Msg{Subject: s.name.triedSubject(key), Header: header})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), firstAnswerWait)
	defer cancel()
	stored, _, _ := s.publish(ctx, s.name.historyStream(), msgs...)
	for _, key := range keys[stored:] {
		s.unsaved.put(key, record{}, 0, 0)
	}
}
