package grainnats

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"
)

// A server tells what it has lost only together with the number of every message
// removed since the oldest. These bound that list: always, and if items are missing.
const (
	removedToList       = 10_000
	removedToListAtMost = 1_000_000
)

// checkLoss returns an error if the server has lost messages of the stream, and
// that was not accepted. missing is from countMissing, or 0.
func (s *store) checkLoss(ctx context.Context, stream jetstream.Stream, missing int, accept bool) error {
	if s.local != nil {
		missing = 0 // Embed has checked the files, and had more to go by
	}
	info := stream.CachedInfo()
	removed := info.State.NumDeleted
	if removed > removedToListAtMost || removed > removedToList && missing == 0 {
		return nil
	}
	req := apiRequest("STREAM.INFO." + info.Config.Name)
	req.size = 8 * removed
	info, err := ask(ctx, s.client, req, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx, jetstream.WithDeletedDetails(true))
	})
	if err != nil || info.State.Lost == nil { // then an operator has removed what is missing
		return err
	}

	// The server lists what it dropped, unless it did so while it started. With
	// replicas it has fetched those again, and one at the very end is a write that failed.
	config, dropped := info.Config, info.State.Lost.Msgs
	lost := missing
	if config.Replicas == 1 && (len(dropped) != 1 || dropped[0] < info.State.LastSeq) {
		lost = max(lost, len(dropped))
	}
	loss := fmt.Sprintf("%d-%d", len(dropped), info.State.Lost.Bytes)
	if lost == 0 || config.Metadata[acceptedLossKey] == loss {
		return nil
	}
	if !accept {
		return fmt.Errorf("%w: the server has lost %d messages of stream %s; restore a backup, or open the queue once with grainnats.AcceptLoss to go on with the rest",
			ErrDamaged, lost, config.Name)
	}
	slog.Warn("grainnats: going on without lost messages", "stream", config.Name, "lost", lost)
	config.Metadata[acceptedLossKey] = loss
	_, err = s.updateStream(ctx, config)
	return err
}

// countMissing returns how many of the items that are pending or not yet
// delivered the stream does not hold. It must have been looked up before its
// consumer, so that work done in between cannot look like loss.
func countMissing(items jetstream.Stream, consumer jetstream.Consumer) int {
	state, work := items.CachedInfo().State, consumer.CachedInfo()
	// The consumer may have forgotten its last deliveries in a crash, and those come first.
	delivered := work.Delivered.Stream
	if state.Msgs > 0 && work.NumAckPending == 0 {
		delivered = max(delivered, state.FirstSeq-1)
	}
	return max(0, work.NumAckPending+int(int64(state.LastSeq-delivered-state.Msgs)))
}
