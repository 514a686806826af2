package grainnats

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// writeHistory stores a message in the place of the subject's present one.
func (s *store) writeHistory(ctx context.Context, subject string, rec record, data []byte) (seq uint64, err error) {
	write := func() (err error) {
		_, seq, err = s.publish(ctx, s.name.historyStream(), &nats.Msg{Subject: subject, Header: rec.header(), Data: data})
		return err
	}
	if s.local == nil {
		err = write()
		return seq, err
	}
	err = s.local.Replace(s.name.historyStream(), subject, func() (uint64, error) {
		old, err := s.lastInHistory(ctx, s.maxItemSize, subject)
		if old == nil {
			return 0, err
		}
		return old.Sequence, nil
	}, write)
	return seq, err
}

// readHistory returns what get finds, which has up to size bytes, or nil if there is no such message.
func (s *store) readHistory(ctx context.Context, size int, get func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	req := apiRequest("STREAM.MSG.GET." + s.name.historyStream())
	req.size = size
	msg, err := ask(ctx, s.client, req, get)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func (s *store) lastInHistory(ctx context.Context, size int, subject string) (*jetstream.RawStreamMsg, error) {
	return s.readHistory(ctx, size, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.history.GetLastMsgForSubject(ctx, subject)
	})
}

// deleteFromHistory returns nil if the message is gone already.
func (s *store) deleteFromHistory(ctx context.Context, seq uint64) error {
	_, err := s.callAPI(ctx, "STREAM.MSG.DELETE."+s.name.historyStream(), fmt.Appendf(nil, `{"seq": %d, "no_erase": true}`, seq))
	if hasCode(err, server.JSSequenceNotFoundErrF) || failedWith(err, server.JSStreamMsgDeleteFailedF, server.ErrStoreMsgNotFound, server.ErrStoreEOF) {
		return nil
	}
	return err
}

// unsavedRecords are those that the server had no room for. They stand in for
// the stored ones, so that attempts count while the store is full.
type unsavedRecords struct {
	mu    sync.Mutex
	byKey map[string]unsavedRecord
}

type unsavedRecord struct {
	record
	refusals int // of its failure; if there are any, the item has had its last attempt
	expires  time.Time
}

func (u *unsavedRecords) put(key string, rec unsavedRecord) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byKey == nil {
		u.byKey = map[string]unsavedRecord{}
	}
	u.byKey[key] = rec
}

func (u *unsavedRecords) take(key string) (unsavedRecord, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	rec, ok := u.byKey[key]
	delete(u.byKey, key)
	return rec, ok
}

// expire drops the records of items that have not come back, and so went to another process.
func (u *unsavedRecords) expire(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.byKey, func(_ string, rec unsavedRecord) bool { return now.After(rec.expires) })
}
