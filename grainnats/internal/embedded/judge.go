package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// MaxRemovedToList bounds the use of a server's report of lost data, which comes
// only with the number of every message that was removed since the oldest.
const MaxRemovedToList = 1_000_000

// A verdict compares what a server can read of a stream with the stream's ledger.
type verdict struct {
	contents
	name    string
	next    ledger.Entry // what the stream's next ledger starts from
	lost    uint64
	bound   string // "up to " if some of the lost messages may have been finished
	damaged bool   // the stream should be rebuilt, even if nothing is lost
}

// judge has a server that has just started read the stream. broken says that its files are known to be damaged.
func (f *folder) judge(in *instance, s *suspect, broken bool) (*verdict, error) {
	ctx, v := context.Background(), &verdict{name: s.name}
	stream, err := in.js.Stream(ctx, s.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// Its settings are damaged. A new stream of that name takes over its messages.
		stream, err = in.js.CreateStream(ctx, f.settings(s.name))
		v.damaged = true
	}
	if errors.Is(err, &jetstream.APIError{ErrorCode: jetstream.ErrorCode(server.JSStreamOfflineReasonErrF)}) {
		err = fmt.Errorf("%w: %w", errUnreadable, err)
	}
	var before, after *jetstream.StreamInfo
	if err == nil {
		before, err = stream.CachedInfo(), in.backUp(s.name, true, v.read)
	}
	if err == nil {
		after, err = stream.Info(ctx, jetstream.WithDeletedDetails(before.State.NumDeleted <= MaxRemovedToList))
	}
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", s.name, cmp.Or(in.err(), err))
	}

	// After a crash the server also warns of healthy files, and reports as lost the
	// messages of files that it had rightly deleted. A report without messages is of a file that it cut off.
	_, warned := in.warned.Load(s.name)
	report, all := after.State.Lost, ledger.UpTo(before.State.LastSeq)
	broken = broken || !s.crashed && (warned || report != nil)
	v.next.Blind = removesByItself(before.Config)
	switch {
	case !s.ledger.Blind:
		v.lost = s.ledger.Stored.Minus(s.ledger.Gone).Minus(v.readable).Len()
	case broken:
		v.lost, v.bound = all.Or(s.ledger.Stored).Minus(s.ledger.Gone.Or(v.done).Or(v.readable)).Len(), "up to "
	case !v.next.Blind:
		v.lost = before.State.Msgs - min(before.State.Msgs, v.readable.Len())
	}
	noConsumer := before.Config.Retention == jetstream.WorkQueuePolicy && all != nil && v.consumers == nil
	v.damaged = v.damaged || broken || noConsumer || v.lost > 0 || report != nil && len(report.Msgs) == 0

	// A crash in the middle of an acknowledgement leaves a finished item in the stream.
	v.unwanted = v.unwanted.Or(v.readable.And(v.done).And(s.ledger.Gone))
	v.readable = v.readable.Minus(v.unwanted)
	v.next.Stored, v.next.Gone, v.next.Begun = v.readable, all.Minus(v.readable), s.ledger.Begun.And(v.readable)
	return v, nil
}

// lossError returns nil if none of the streams has lost a message.
func lossError(verdicts ...*verdict) error {
	var losses []string
	for _, v := range verdicts {
		if v.lost > 0 {
			losses = append(losses, fmt.Sprintf("stream %s has lost %s%d of its messages", v.name, v.bound, v.lost))
		}
	}
	if losses == nil {
		return nil
	}
	return fmt.Errorf("%w: %s; restore a backup, or call grainnats.Salvage to go on with the rest", ErrDamaged, strings.Join(losses, ", "))
}

// mend deletes the unwanted messages, and resets a consumer that would pass over any of the others.
func (in *instance) mend(v *verdict) error {
	ctx := context.Background()
	stream, err := in.js.Stream(ctx, v.name)
	for _, consumer := range v.consumers {
		if err == nil && v.readable.And(v.done) != nil {
			_, err = in.js.ResetConsumerToSequence(ctx, v.name, consumer.Name, 1)
		}
	}
	for _, r := range v.unwanted {
		for seq := r[0]; seq <= r[1] && err == nil; seq++ {
			err = stream.DeleteMsg(ctx, seq)
		}
	}
	return err
}
