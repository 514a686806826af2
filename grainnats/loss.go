package grainnats

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"
)

// checkLoss returns an error if the server has lost messages of the stream, and
// that was not accepted. The stream must have been read before its consumer, if
// it has one, so that work done in between cannot look like loss.
func (s *store) checkLoss(ctx context.Context, stream *jetstream.StreamInfo, consumer *jetstream.ConsumerInfo, accept bool) error {
	if s.local != nil {
		consumer = nil // Embed has checked the files, and has more to go by
	}
	lost := countLost(stream, consumer)
	if lost == 0 {
		return nil
	}
	config := stream.Config
	loss := fmt.Sprintf("%d-%d", len(stream.State.Lost.Msgs), stream.State.Lost.Bytes)
	if config.Metadata[acceptedLossKey] == loss {
		return nil
	}
	if !accept {
		return fmt.Errorf("%w: the server has lost %d messages of stream %s; restore a backup, or open the queue once with grainnats.AcceptLoss to go on with the rest",
			ErrDamaged, lost, config.Name)
	}
	slog.Warn("grainnats: going on without lost messages", "stream", config.Name, "lost", lost)
	config.Metadata[acceptedLossKey] = loss
	_, err := s.updateStream(ctx, config)
	return err
}

func countLost(stream *jetstream.StreamInfo, consumer *jetstream.ConsumerInfo) (lost int) {
	state := stream.State
	if state.Lost == nil {
		return 0
	}
	// The server lists what it dropped, unless it did so while it started. With
	// replicas it has fetched those again, and one at the very end is a write that failed.
	if dropped := state.Lost.Msgs; stream.Config.Replicas == 1 && (len(dropped) != 1 || dropped[0] < state.LastSeq) {
		lost = len(dropped)
	}
	if consumer == nil {
		return lost
	}
	// A work queue holds all that is pending or not yet delivered. The consumer
	// may have forgotten its last deliveries in a crash, and those come first.
	delivered := consumer.Delivered.Stream
	if state.Msgs > 0 && consumer.NumAckPending == 0 {
		delivered = max(delivered, state.FirstSeq-1)
	}
	return max(lost, consumer.NumAckPending+int(int64(state.LastSeq-delivered-state.Msgs)))
}
