package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// writeHistory stores a message in the place of the subject's present one. old
// is the sequence number that this is thought to have, or 0 for none.
func (s *store) writeHistory(ctx context.Context, subject string, old uint64, rec record, data []byte) (uint64, error) {
	stream, msg := s.name.historyStream(), &nats.Msg{Subject: subject, Header: rec.header(), Data: data}
	if s.local != nil { // its ledger must not miss the message that goes
		msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(old, 10))
		if old > 0 {
			s.local.Ledger(stream).Commit(ledger.Entry{Gone: ledger.Of(old)})
		}
	}
	_, seq, err := s.publish(ctx, stream, msg)
	if !hasCode(err, server.JSStreamWrongLastSequenceErrF, server.JSStreamWrongLastSequenceConstantErr) {
		return seq, err
	}
	present, failed := s.readHistory(ctx, subject, 0, s.maxItemSize)
	if seq = cmp.Or(present, new(jetstream.RawStreamMsg)).Sequence; failed != nil || seq == old {
		return 0, cmp.Or(failed, err)
	}
	return s.writeHistory(ctx, subject, seq, rec, data)
}

// readHistory returns the subject's first message from a sequence number on, which has up to size bytes, or nil.
func (s *store) readHistory(ctx context.Context, subject string, from uint64, size int) (*jetstream.RawStreamMsg, error) {
	req := apiRequest("STREAM.MSG.GET." + s.name.historyStream())
	req.size = size
	msg, err := ask(ctx, s.client, req, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		if from == 0 { // a subject has one message, and the last is the quickest to find
			return s.history.GetLastMsgForSubject(ctx, subject)
		}
		return s.history.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// noteTried tells the ledger that the items with a record have begun. It may be newer than they are.
func (s *store) noteTried(ctx context.Context, items *jetstream.StreamInfo) error {
	info, err := ask(ctx, s.client, apiRequest("STREAM.INFO."+s.name.historyStream()), func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.history.Info(ctx, jetstream.WithSubjectFilter(s.name.triedSubject("*")))
	})
	if err != nil {
		return err
	}
	for subject := range info.State.Subjects {
		var seq, stored int64 // a record may have outlived its item, and even its stream
		_, _ = fmt.Sscanf(subject[len(s.name.triedSubject("")):], "%d-%d", &seq, &stored)
		if stored >= items.State.FirstTime.UnixNano() {
			s.local.Ledger(items.Config.Name).Begin(uint64(seq))
		}
	}
	return nil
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

// put keeps a record until an hour after its item is due.
func (u *unsavedRecords) put(key string, rec record, refusals int, due time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.byKey[key] = unsavedRecord{rec, refusals, time.Now().Add(due).Add(time.Hour)}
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
