package grainnats

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// What a server reports as lost is no proof by itself. After a crash it lists
// the messages of blocks that it had rightly deleted, and after a torn or failed
// write it reports that. So this file looks for a second witness.

// The report comes only with the number of every message removed since the
// oldest. These bound that list: always, and if items seem to be missing.
const (
	removedToList       = 10_000
	removedToListAtMost = 1_000_000
)

// lossReport returns the stream's state with the server's report in Lost, or nil if that would be too long.
func (s *store) lossReport(ctx context.Context, items jetstream.Stream, missing int) (*jetstream.StreamState, error) {
	removed := items.CachedInfo().State.NumDeleted
	limit := removedToListAtMost
	if s.relayed(items.CachedInfo()) { // an answer over max_payload would break the link
		limit = s.maxItemSize / 32
	}
	if removed > limit || removed > removedToList && missing == 0 {
		return nil, nil
	}
	req := apiRequest("STREAM.INFO." + s.name.itemStream())
	req.size = 8 * removed
	info, err := ask(ctx, s.client, req, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return items.Info(ctx, jetstream.WithDeletedDetails(true))
	})
	if err != nil {
		return nil, err
	}
	if info.State.Lost == nil {
		info.State.Lost = new(jetstream.LostStreamData)
	}
	return &info.State, nil
}

// checkLoss returns the server's report, and an error if the consumer bears it
// out and the loss was not accepted. items must have been looked up before
// consumer, so that work done in between cannot look like loss.
func (s *store) checkLoss(ctx context.Context, items jetstream.Stream, consumer *jetstream.ConsumerInfo, accept bool) (*jetstream.LostStreamData, error) {
	config, missing := items.CachedInfo().Config, countMissing(items.CachedInfo().State, consumer)
	state, err := s.lossReport(ctx, items, missing)
	if state == nil {
		return nil, err
	}
	report := state.Lost
	if s.local != nil { // Embed has checked the files, and had more to go by
		return report, nil
	}
	undelivered := countUndelivered(state, consumer.Delivered.Stream)
	var lost int
	switch {
	case len(report.Msgs) == 0 && report.Bytes > 0: // it cut a file off as it started
		lost = missing
	case undelivered > 1 && config.Replicas == 1: // one may be a failed write, and a replica is refilled
		lost = max(undelivered, missing)
	}
	loss := fmt.Sprintf("%d-%d", len(report.Msgs), report.Bytes)
	if lost == 0 || config.Metadata[acceptedLossKey] == loss {
		return report, nil
	}
	if !accept {
		return nil, fmt.Errorf("%w: the server has lost %d of its items; restore a backup, or open the queue once with grainnats.AcceptLoss to go on with the rest",
			ErrDamaged, lost)
	}
	slog.Warn("grainnats: going on without lost items", "queue", s.name, "lost", lost)
	config.Metadata[acceptedLossKey] = loss
	_, err = s.updateStream(ctx, config)
	return report, err
}

// countUndelivered returns how many of the reported items no worker can have had.
//
// A consumer forgets its last deliveries in a crash. But it delivers in order,
// so an item that is gone and not reported was done, and all before it were delivered.
func countUndelivered(state *jetstream.StreamState, delivered uint64) (n int) {
	reported, removed := slices.Sorted(slices.Values(state.Lost.Msgs)), slices.Sorted(slices.Values(state.Deleted))
	if len(reported) == 0 {
		return 0
	}
	// A server that cuts off its last block takes back LastSeq as well.
	for seq := max(state.LastSeq, slices.Max(reported)); seq > delivered && n < len(reported); seq-- {
		_, isReported := slices.BinarySearch(reported, seq)
		_, isRemoved := slices.BinarySearch(removed, seq)
		if isReported {
			n++
		} else if isRemoved || seq < state.FirstSeq {
			break
		}
	}
	return n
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

// checkNewLoss compares two reports of a server that has run without a break in between.
func checkNewLoss(before, after *jetstream.LostStreamData) error {
	if before == nil || after == nil || len(after.Msgs) <= len(before.Msgs)+1 { // one may be a failed write
		return nil
	}
	return fmt.Errorf("%w: the running server has lost up to %d of its items; call Work again to go on with the rest",
		ErrDamaged, len(after.Msgs)-len(before.Msgs))
}
