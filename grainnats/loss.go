package grainnats

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/embedded"
	"github.com/grain/grain/grainnats/internal/ledger"
)

// checkLoss returns an error if the server reports lost items that no one has
// accepted. items must have been looked up before consumer, so that work done in
// between cannot look like loss.
//
// The report is no proof by itself. After a crash it lists items that were
// finished, and it also tells of a torn or failed write. So it needs a second witness.
func (s *store) checkLoss(ctx context.Context, items jetstream.Stream, consumer *jetstream.ConsumerInfo, accept bool) error {
	info := items.CachedInfo()
	removed, missing := info.State.NumDeleted, countMissing(info.State, consumer)
	// The report comes with the number of every removed item. An answer over max_payload would break a leaf node's link.
	if removed > embedded.MaxRemovedToList || removed > 10_000 && missing == 0 || removed > s.maxItemSize/32 && s.relayed(info) {
		return nil
	}
	req := apiRequest("STREAM.INFO." + s.name.itemStream())
	req.size = 8 * removed
	info, err := ask(ctx, s.client, req, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return items.Info(ctx, jetstream.WithDeletedDetails(true))
	})
	if err != nil || info.State.Lost == nil {
		return err
	}
	report, reported, lost := info.State.Lost, ledger.Of(info.State.Lost.Msgs...), 0
	switch undelivered := countUndelivered(info.State, reported, consumer.Delivered.Stream); {
	case s.local != nil:
		lost = int(s.local.Ledger(info.Config.Name).Expected().And(reported).Len())
	case reported == nil && report.Bytes > 0: // it cut a file off as it started
		lost = missing
	case undelivered > 1 && info.Config.Replicas == 1: // one may be a failed write, and a replica is refilled
		lost = max(undelivered, missing)
	}
	loss := fmt.Sprintf("%d-%d", len(report.Msgs), report.Bytes)
	if lost == 0 || info.Config.Metadata[acceptedLossKey] == loss {
		return nil
	}
	if !accept {
		return fmt.Errorf("%w: the server has lost %d of its items; restore a backup, or open the queue once with grainnats.AcceptLoss to go on with the rest",
			ErrDamaged, lost)
	}
	slog.Warn("grainnats: going on without lost items", "queue", s.name, "lost", lost)
	if s.local != nil {
		s.local.Ledger(info.Config.Name).Commit(ledger.Entry{Gone: reported})
	}
	info.Config.Metadata[acceptedLossKey] = loss
	_, err = s.updateStream(ctx, info.Config)
	return err
}

// countUndelivered returns how many of the reported items no worker can have had.
//
// A consumer forgets its last deliveries in a crash. But it delivers in order,
// so an item that is gone and not reported was done, and all before it were delivered.
func countUndelivered(state jetstream.StreamState, reported ledger.Set, delivered uint64) int {
	done := ledger.UpTo(max(state.FirstSeq, 1) - 1).Or(ledger.Of(state.Deleted...)).Minus(reported)
	if done != nil {
		delivered = max(delivered, done[len(done)-1][1])
	}
	return int(reported.Minus(ledger.UpTo(delivered)).Len())
}

// countMissing returns how many of the items that are pending or not yet delivered the stream does not hold.
func countMissing(state jetstream.StreamState, consumer *jetstream.ConsumerInfo) int {
	// The consumer may have forgotten its last deliveries in a crash, and those come first.
	delivered := consumer.Delivered.Stream
	if state.Msgs > 0 && consumer.NumAckPending == 0 {
		delivered = max(delivered, state.FirstSeq-1)
	}
	return max(0, consumer.NumAckPending+int(int64(state.LastSeq-delivered-state.Msgs)))
}
