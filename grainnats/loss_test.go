package grainnats

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestCheckNewLoss(t *testing.T) {
	report := func(n int) *jetstream.LostStreamData { return &jetstream.LostStreamData{Msgs: make([]uint64, n)} }
	if err := errors.Join(checkNewLoss(nil, report(9)), checkNewLoss(report(9), report(9)), checkNewLoss(report(0), report(1))); err != nil {
		t.Errorf("an old loss, or a failed write, gave %v", err)
	}
	if err := checkNewLoss(report(2), report(9)); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "up to 7") {
		t.Errorf("error = %v, want a loss of 7", err)
	}
}
