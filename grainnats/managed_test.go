package grainnats_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// useAll opens a queue and makes every kind of request, and returns the first error.
func useAll(t *testing.T, nc *nats.Conn, opts ...grainnats.Option) error {
	const n = 40
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	q, err := grainnats.Open[int](ctx, nc, queueName, append(opts, grainnats.Attempts(2), noBackoff)...)
	if err != nil {
		return err
	}
	if err := q.Submit(ctx, upTo(n)...); err != nil {
		return err
	}
	err = grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
		working, stop := context.WithCancel(ctx)
		defer stop()
		g.Go(func(context.Context) error {
			err := q.Work(working, func(_ context.Context, item int) error { return map[int]error{0: errBoom}[item] })
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
		for {
			if stats, err := q.Stats(ctx); err != nil || stats.Unfinished == 0 {
				return err
			}
		}
	}, grain.Workers(1))
	if err != nil {
		return err
	}
	list, err := q.Failures().Collect(ctx)
	if err != nil || len(list) != 1 {
		return errors.Join(err, fmt.Errorf("%d failures", len(list)))
	}
	return q.Resubmit(ctx, list[0])
}

func TestLimitsOfManagedServers(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"max_bytes_required": accountWith("max_file: 64MB, max_bytes_required: true"),
		"room for one cap":   accountWith("max_file: 5MB, max_bytes_required: true"),
		"max_ack_pending":    accountWith("max_ack_pending: 3"),
		"max_request_batch":  "jetstream { limits { max_request_batch: 1, max_ack_pending: 5, duplicate_window: 1s } }",
	} {
		if err := useAll(t, connect(t, listenAs(t, config).ClientURL()), grainnats.MaxBytes(4<<20)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	nc := connect(t, listenAs(t, accountWith("max_file: 1MB, max_bytes_required: true")).ClientURL())
	wantError(t, useAll(t, nc), "option MaxBytes")
	if err := useAll(t, nc, grainnats.MaxBytes(2<<20)); !errors.Is(err, grain.ErrFull) {
		t.Errorf("a cap over the account's gave %v, want ErrFull", err)
	}
	wantError(t, useAll(t, nc, grainnats.MaxBytes(1<<20)), "no room for the queue's failures")
	if err := useAll(t, nc, grainnats.MaxBytes(1<<19)); err != nil {
		t.Errorf("with a lower cap: %v", err)
	}
}

func TestLimitsSetWhileWorking(t *testing.T) {
	t.Parallel()
	const n = 500
	nc := newConn(t)
	q := open[int](t, nc, neverExpire)
	var done tally
	work(t, q, done.run)
	submit(t, q, 0)
	awaitEmpty(t, nc)
	config := consumer(t, nc).CachedInfo().Config
	config.MaxRequestBatch, config.MaxRequestExpires, config.MaxRequestMaxBytes = 2, shortAckWait/10, 10
	must(must(jetstream.New(nc)).UpdateConsumer(t.Context(), itemStream, config))
	submit(t, q, upTo(n)[1:]...)
	awaitEmpty(t, nc)
	wantUpTo(t, done.sorted(), n)
}

func TestDomain(t *testing.T) {
	t.Parallel()
	hub := listenAs(t, `jetstream { domain: hub }, leafnodes { listen: "127.0.0.1:-1" }`)
	leaf := listenAs(t, fmt.Sprintf(`jetstream { domain: edge }, leafnodes { remotes: [{url: "nats://127.0.0.1:%d"}] }`, must(hub.Varz(nil)).LeafNode.Port))
	nc := connect(t, leaf.ClientURL())
	await(t, "the leaf reaches the hub", func() bool {
		_, err := nc.Request("$JS.hub.API.INFO", nil, patience)
		return err == nil
	})
	if err := useAll(t, nc, grainnats.Domain("hub")); err != nil {
		t.Fatal(err)
	}
	if atHub, atLeaf := must(hub.Jsz(nil)).Streams, must(leaf.Jsz(nil)).Streams; atHub != 2 || atLeaf != 0 {
		t.Errorf("the hub has %d streams and the leaf %d", atHub, atLeaf)
	}

	// In base64 such a failure is over max_payload, and the link would drop.
	q := open[padded](t, nc, grainnats.Domain("hub"), grainnats.Attempts(1))
	submit(t, q, paddedUpTo(2, 1<<20-8<<10-len(`{"N":0,"Pad":""}`))...)
	drain(t, connect(t, hub.ClientURL()), q, func(context.Context, padded) error { return errors.New(strings.Repeat("e", 9000)) })
	link := must(hub.Leafz(nil)).Leafs[0].ID
	list := failures(t, q)
	for _, f := range list {
		check(q.Forget(t.Context(), f))
	}
	if left := must(q.Stats(t.Context())).Failures; len(list) != 3 || left != 0 || must(hub.Leafz(nil)).Leafs[0].ID != link {
		t.Errorf("%d of 3 failures were listed and %d are left, or the link was dropped", len(list), left)
	}
	wantError(t, useAll(t, nc, grainnats.Domain("nowhere")), `domain "nowhere"`)
}

func connectWith(t *testing.T, permissions string) *nats.Conn {
	srv := listenAs(t, "authorization { users: [{user: app, password: app, permissions: {"+permissions+"}}] }\nno_auth_user: app")
	nc := connect(t, srv.ClientURL())
	nc.SetErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	return nc
}

// The manual's permissions are enough, and each is missed by name.
func TestPermissions(t *testing.T) {
	t.Parallel()
	manual := strings.ReplaceAll(string(must(os.ReadFile("../docs/queue.md"))), "mail", queueName)
	listed := regexp.MustCompile(`(?s)permissions \{(.*?)\n\}`).FindStringSubmatch(manual)[1]
	if err := useAll(t, connectWith(t, listed)); err != nil {
		t.Fatal(err)
	}
	for _, denied := range []string{
		"$JS.API.INFO", "$JS.API.STREAM.INFO.>", "$JS.API.STREAM.CREATE.>", "$JS.API.CONSUMER.INFO.>", "$JS.API.CONSUMER.CREATE.>",
		"$JS.API.CONSUMER.MSG.NEXT.>", "$JS.API.STREAM.MSG.GET.>", "$JS.API.STREAM.MSG.DELETE.>", "$JS.ACK.>",
		"grain.jobs.items", "grain.jobs.tried.>", "grain.jobs.failed.>", "_INBOX.>",
	} {
		verb := "publish"
		if denied == "_INBOX.>" {
			verb = "subscribe"
		}
		err := useAll(t, connectWith(t, fmt.Sprintf("%s: {deny: [%q]}", verb, denied)))
		if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), strings.TrimSuffix(denied, ">")) {
			t.Errorf("with %s denied: %v", denied, err)
		}
	}
}

func TestDenialOfAnotherSubjectIsNotOurs(t *testing.T) {
	t.Parallel()
	nc := connectWith(t, `publish: {deny: ["grain.other.>"]}`)
	q, other := open[int](t, nc), must(grainnats.Open[int](t.Context(), nc, "other"))
	var done tally
	work(t, q, done.run)
	for item := range 3 {
		if err := other.Submit(t.Context(), item); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("error = %v, want a denial", err)
		}
		submit(t, q, item)
		awaitEmpty(t, nc)
	}
	wantUpTo(t, done.distinct(), 3)
}

func TestOldServerIsRefused(t *testing.T) {
	t.Parallel()
	// All that it takes to connect. Open must ask nothing more.
	old := must(net.Listen("tcp", "127.0.0.1:0"))
	defer old.Close()
	go func() {
		conn := must(old.Accept())
		context.AfterFunc(t.Context(), func() { conn.Close() })
		fmt.Fprintf(conn, "INFO {\"version\": \"2.10.5\", \"headers\": true, \"max_payload\": %d}\r\nPONG\r\n", server.MAX_PAYLOAD_SIZE)
	}()
	_, err := grainnats.Open[int](t.Context(), connect(t, "nats://"+old.Addr().String()), queueName)
	wantError(t, err, "version 2.10.5, and a queue needs nats-server 2.10.6")
}
