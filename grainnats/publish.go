package grainnats

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
)

const burstItems = 256 // sent before waiting for the server's answers

// publish stores msgs in the stream, in order. It returns how many of the first
// are known to be stored, and the sequence number of the last of those. It must
// do no harm to store one twice.
func (c *client) publish(ctx context.Context, stream string, msgs ...*nats.Msg) (stored int, seq uint64, err error) {
	var w window
	for stored < len(msgs) && err == nil {
		req := request{subject: msgs[stored].Subject, progress: new(atomic.Int64)}
		end, size := stored, 0
		for ; end < len(msgs) && end-stored < burstItems && size < w.bytes(); end++ {
			size += len(msgs[end].Data)
			req.size = max(req.size, len(msgs[end].Data))
		}
		start := time.Now()
		err = c.retry(ctx, req, func(ctx context.Context) error {
			if c.local != nil {
				if err := c.local.Admit(size); err != nil {
					return err
				}
			}
			seqs, err := c.publishBurst(ctx, msgs[stored:end], req.progress)
			if len(seqs) > 0 {
				stored, seq = stored+len(seqs), seqs[len(seqs)-1]
				if c.local != nil && len(msgs[0].Data) == 0 { // an attempt's record
					c.local.Ledger(stream).Note(ledger.Entry{Brief: ledger.Of(seqs...)})
				} else if c.local != nil {
					c.local.Ledger(stream).Note(ledger.Entry{Stored: ledger.Of(seqs...)})
				}
				if transient(err) { // this was progress, so the patience starts over
					return nil
				}
			}
			return err
		})
		w.adjust(time.Since(start), size >= w.bytes())
	}
	return stored, seq, err
}

// publishBurst is one try at publish. It returns the sequence numbers of the
// messages that were stored, and may stop short without an error.
func (c *client) publishBurst(ctx context.Context, msgs []*nats.Msg, progress *atomic.Int64) (seqs []uint64, err error) {
	if len(msgs) == 1 || c.nc.IsDraining() { // which allows no new subscription
		reply, err := c.nc.RequestMsgWithContext(ctx, msgs[0])
		if err != nil {
			return nil, err
		}
		return appendStored(nil, reply)
	}

	inbox := c.nc.NewInbox() + "."
	arrived, replies := make(chan *nats.Msg, len(msgs)), map[string]*nats.Msg{}
	sub, err := c.nc.ChanSubscribe(inbox+"*", arrived)
	if err != nil {
		return nil, err
	}
	defer unsubscribe(sub)
	for i, msg := range msgs {
		if err := c.nc.PublishMsg(&nats.Msg{Subject: msg.Subject, Reply: inbox + strconv.Itoa(i), Header: msg.Header, Data: msg.Data}); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(msgs) && err == nil; i++ {
		subject := inbox + strconv.Itoa(i)
		for replies[subject] == nil {
			select {
			case reply := <-arrived:
				replies[reply.Subject] = reply
				progress.Add(1)
			case <-ctx.Done():
				return seqs, ctx.Err()
			}
		}
		seqs, err = appendStored(seqs, replies[subject])
	}
	return seqs, err
}

// appendStored adds the sequence number that the server's reply gives a message.
func appendStored(seqs []uint64, reply *nats.Msg) ([]uint64, error) {
	a, err := parseAnswer(reply)
	if err != nil || a.Sequence == 0 {
		return seqs, cmp.Or[error](err, jetstream.ErrInvalidJSAck)
	}
	return append(seqs, a.Sequence), nil
}

// unsubscribe fails only if the connection is closing, which ends the subscription too.
func unsubscribe(sub *nats.Subscription) { _ = sub.Unsubscribe() }

// signal wakes whoever waits on a channel with room for one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
