package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// A request that gets no answer may have been denied, lost with a leader, or
// be on its way over a slow link, and no time limit tells these apart. A ping
// does: its answer comes after the server has read all that we sent before, and
// after all that it had for us. So the time for an answer runs between two pings.

const (
	watchEvery = 50 * time.Millisecond

	// Bytes a second. A ping shows nothing of the links between servers, so a
	// message is given the time to cross those at this rate.
	relayRate = 100 << 10
	// A client sees only whole messages, so under this rate a link looks dead.
	slowestRate = 4 << 10
)

// try calls send once, and ends its context if there is a reason to expect no answer.
func (c *client) try(ctx context.Context, req request, wait time.Duration, send func(context.Context) error) error {
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	earlier, reconnects := c.nc.LastError(), c.nc.Stats().Reconnects
	defer time.AfterFunc(watchEvery, func() {
		go func() { giveUp(c.awaitSilence(watched, req, wait)) }()
		for ; watched.Err() == nil; pause(watched, watchEvery) {
			if err := cmp.Or(c.fault(), c.denial(earlier, req.subject)); err != nil {
				giveUp(err)
			} else if !c.nc.IsConnected() || c.nc.Stats().Reconnects != reconnects {
				giveUp(nats.ErrDisconnected)
			}
		}
	}).Stop()

	err := send(watched)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return context.Cause(watched)
	}
	return err
}

// awaitSilence returns once the request has made no progress for the time wait.
func (c *client) awaitSilence(ctx context.Context, req request, wait time.Duration) error {
	wait += time.Duration(req.size) * time.Second / relayRate
	progress := cmp.Or(req.progress, new(atomic.Int64))
	for {
		before := progress.Load()
		for range 2 {
			pause(ctx, wait/2)
			if err := c.ping(ctx, req.size); err != nil {
				return err
			}
		}
		if progress.Load() == before {
			return errSilence
		}
	}
}

// ping waits for the server's answer for as long as anything else arrives.
func (c *client) ping(ctx context.Context, size int) error {
	patience := leaderPatience + time.Duration(size)*time.Second/slowestRate
	for ctx.Err() == nil {
		received := c.nc.Stats().InMsgs
		limited, cancel := context.WithTimeout(ctx, patience)
		err := c.nc.FlushWithContext(limited)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if c.nc.Stats().InMsgs == received {
			return fmt.Errorf("%w: nothing has come from it for %v", errUnreachable, patience.Round(time.Second))
		}
	}
	return ctx.Err()
}

// denial returns the server's refusal to let us publish to a subject that ends
// so, or hear the answer. The server sends that to the connection, not to the
// request, and the connection's error handler is its owner's. So this reads its
// last error, which was earlier before the request was sent.
func (c *client) denial(earlier error, subject string) error {
	err := c.nc.LastError()
	fresh := !errors.Is(err, earlier)
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) && fresh {
		return err
	}
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return nil
	}
	// The subscription that all requests share is made once, and so denied once.
	inbox := c.nc.NewRespInbox()
	inbox = inbox[:strings.LastIndexByte(inbox, '.')] + ".*"
	if fresh && strings.Contains(err.Error(), strconv.Quote(subject)[1:]) || strings.Contains(err.Error(), strconv.Quote(inbox)) {
		return err
	}
	return nil
}
