package grainnats

import (
	"context"
	"fmt"
	"math"
	"time"
)

// Stats is what a queue holds, over all who use it.
type Stats struct {
	Unfinished int       // items that wait, run, or pause before a retry
	Failures   int       // items that [Queue.Failures] would list
	Oldest     time.Time // when the oldest unfinished item was stored; zero if there is none
}

// Stats asks the server what the queue holds.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	// In this order, an item that is given up meanwhile is not missed by both.
	items, err := q.lookUpStream(ctx, q.name.itemStream())
	if err != nil {
		return Stats{}, q.wrap("get the stats of", err)
	}
	// Each failure has a subject. An offset past them all gets their number without their names.
	body := fmt.Appendf(nil, `{"offset": %d, "subjects_filter": %q}`, math.MaxInt32/2, q.name.failedSubject("*"))
	failed, err := q.callAPI(ctx, "STREAM.INFO."+q.name.historyStream(), body)
	if err != nil {
		return Stats{}, q.wrap("get the stats of", err)
	}
	state := items.CachedInfo().State
	stats := Stats{Unfinished: int(state.Msgs), Failures: failed.Total}
	if state.Msgs > 0 {
		stats.Oldest = state.FirstTime
	}
	return stats, nil
}
