package grainnats

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A message with no body and this header is the server's, and not an item.
const (
	statusHeader       = "Status"
	statusNoResponders = "503"
	statusNoMessages   = "404"
	statusExpired      = "408"
)

// A puller asks a consumer for messages.
//
// The Fetch of nats.go stops listening a second after its request expires, and
// so drops every item that takes longer to arrive. A puller listens until it is
// closed, and takes an item whenever it comes.
type puller struct {
	*client
	operation string
	size      int // of the largest message, if that may have to cross a slow link between servers
	inbox     string
	sub       *nats.Subscription
	received  atomic.Int64
	wake      chan struct{} // signalled when the request may be complete

	mu      sync.Mutex
	deliver func(*delivery) // nil once closed
	pulls   int
	reply   string // of the latest request
	asked   int    // by it
	due     int    // items that it has yet to bring
	status  *nats.Msg
}

func (s *store) newPuller(operation string, deliver func(*delivery)) (p *puller, err error) {
	p = &puller{client: s.client, operation: operation, inbox: s.nc.NewInbox(), deliver: deliver, wake: make(chan struct{}, 1)}
	if p.sub, err = s.nc.Subscribe(p.inbox+".*", p.receive); err != nil {
		return nil, err
	}
	p.sub.SetClosedHandler(func(string) { signal(p.wake) })
	return p, p.sub.SetPendingLimits(-1, -1) // the requests bound what comes
}

// close returns after the last call of deliver.
func (p *puller) close() {
	unsubscribe(p.sub)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deliver = nil
}

func (p *puller) receive(msg *nats.Msg) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch d := newDelivery(msg); {
	case d != nil && p.deliver == nil:
		d.tell(nak)
	case d != nil:
		p.deliver(d)
		p.received.Add(1)
		p.due--
	case msg.Subject == p.reply:
		// In a cluster this may overtake the items, but it says how many will not come.
		unfilled, err := strconv.Atoi(msg.Header.Get(server.JSPullRequestPendingMsgs))
		if err != nil {
			unfilled = p.asked
		}
		p.status, p.due = msg, p.due-unfilled
	}
	if p.due <= 0 {
		signal(p.wake)
	}
}

// pull makes one request, and waits until all that it brings is delivered. It
// reports whether that stopped at the request's MaxBytes.
func (p *puller) pull(ctx context.Context, next server.JSApiConsumerGetNextRequest) (filled bool, err error) {
	p.mu.Lock()
	p.pulls++
	reply := p.inbox + "." + strconv.Itoa(p.pulls)
	p.reply, p.asked, p.due, p.status = reply, next.Batch, next.Batch, nil
	p.mu.Unlock()

	body, _ := json.Marshal(next) // numbers always encode
	req := apiRequest(p.operation)
	req.size, req.progress = p.size, &p.received
	var status *nats.Msg
	err = p.try(ctx, req, firstAnswerWait, func(ctx context.Context) error {
		if err := p.nc.PublishRequest(p.apiPrefix+p.operation, reply, body); err != nil {
			return err
		}
		for due := next.Batch; due > 0; {
			select {
			case <-p.wake:
			case <-ctx.Done():
				return ctx.Err()
			}
			if !p.sub.IsValid() {
				return nats.ErrDisconnected
			}
			p.mu.Lock()
			due, status = p.due, p.status
			p.mu.Unlock()
		}
		return nil
	})
	if err != nil || status == nil {
		return false, err
	}
	switch code, text := status.Header.Get(statusHeader), status.Header.Get("Description"); {
	case code == statusNoMessages, code == statusExpired, text == "Batch Completed":
		return false, nil
	case strings.Contains(text, "Exceeds MaxBytes"):
		return true, nil
	default:
		return false, fmt.Errorf("the server answered a request for items with %s %s", code, text)
	}
}
