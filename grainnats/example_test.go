package grainnats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats"
)

type Mail struct{ To string }

// temporaryServer starts a server in a folder that is removed at the end. A
// real program keeps its folder.
func temporaryServer() (srv *grainnats.Server, remove func()) {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		log.Panic(err)
	}
	if srv, err = grainnats.Embed(dir); err != nil {
		log.Panic(err)
	}
	return srv, func() {
		srv.Close()
		os.RemoveAll(dir)
	}
}

func Example() {
	srv, remove := temporaryServer()
	defer remove()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	q, err := grainnats.Open[Mail](ctx, srv.Conn(), "mail")
	if err != nil {
		log.Panic(err)
	}
	if err := q.Submit(ctx, Mail{To: "new@example.com"}); err != nil {
		log.Panic(err)
	}
	err = q.Work(ctx, func(_ context.Context, m Mail) error {
		fmt.Println("sent to", m.To)
		stop() // a service would go on
		return nil
	})
	fmt.Println(err)
	// Output:
	// sent to new@example.com
	// grainnats: work on queue "mail": context canceled
}

// Failures are submitted again, and then deleted.
func ExampleQueue_Failures() {
	srv, remove := temporaryServer()
	defer remove()
	ctx, nc := context.Background(), srv.Conn()
	q, err := grainnats.Open[Mail](ctx, nc, "mail", grainnats.Attempts(1))
	if err != nil {
		log.Panic(err)
	}
	if err := q.Submit(ctx, Mail{To: "full@example.com"}); err != nil {
		log.Panic(err)
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	_ = q.Work(working, func(context.Context, Mail) error {
		stop()
		return errors.New("mailbox full")
	})

	if err := redo(ctx, nc, q); err != nil {
		log.Panic(err)
	}
	left, err := q.Failures().Collect(ctx)
	fmt.Println(len(left), err)
	// Output:
	// full@example.com: mailbox full
	// 0 <nil>
}

func redo(ctx context.Context, nc *nats.Conn, q *grainnats.Queue[Mail]) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	history, err := js.Stream(ctx, "GRAIN_HISTORY_mail")
	if err != nil {
		return err
	}
	for f, err := range q.Failures().All(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", f.Item.To, f.Error)
		if err := q.Submit(ctx, f.Item); err != nil {
			return err
		}
		if err := history.DeleteMsg(ctx, f.Sequence); err != nil {
			return err
		}
	}
	return nil
}
