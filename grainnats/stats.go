package grainnats

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Stats is what a queue holds, over all who use it.
type Stats struct {
	Unfinished int       // items that wait, run, or pause before a retry
	Failures   int       // items that [Queue.Failures] would list
	Oldest     time.Time // when the oldest unfinished item was stored; zero if there is none
}

// Stats asks the server what the queue holds.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	stats, err := q.stats(ctx)
	return stats, q.wrap("get the stats of", err)
}

func (s *store) stats(ctx context.Context) (Stats, error) {
	// In this order, an item that is given up meanwhile is not missed by both.
	items, err := s.lookUpStream(ctx, s.name.itemStream())
	if err != nil {
		return Stats{}, err
	}
	// Each failure has a subject. An offset past them all gets their number without their names.
	body, _ := json.Marshal(server.JSApiStreamInfoRequest{ // a string and a number always encode
		ApiPagedRequest: server.ApiPagedRequest{Offset: math.MaxInt32 / 2},
		SubjectsFilter:  s.name.failedSubject("*"),
	})
	failed, err := s.callAPI(ctx, "STREAM.INFO."+s.name.historyStream(), body)
	if err != nil {
		return Stats{}, err
	}
	state := items.CachedInfo().State
	stats := Stats{Unfinished: int(state.Msgs), Failures: failed.Total}
	if state.Msgs > 0 {
		stats.Oldest = state.FirstTime
	}
	return stats, nil
}
