package grainnats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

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

// Each failure goes back into the queue.
func ExampleQueue_Failures() {
	srv, remove := temporaryServer()
	defer remove()
	ctx := context.Background()
	q, err := grainnats.Open[Mail](ctx, srv.Conn(), "mail", grainnats.Attempts(1))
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

	if err := redo(ctx, q); err != nil {
		log.Panic(err)
	}
	stats, err := q.Stats(ctx)
	fmt.Println(stats.Unfinished, stats.Failures, err)
	// Output:
	// full@example.com: mailbox full
	// 1 0 <nil>
}

func redo(ctx context.Context, q *grainnats.Queue[Mail]) error {
	for f, err := range q.Failures().All(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", f.Item.To, f.Error)
		if err := q.Resubmit(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// A program that would rather go on without some items than not start.
func ExampleSalvage() {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	srv, err := grainnats.Embed(dir)
	if errors.Is(err, grainnats.ErrDamaged) {
		log.Print(err) // how many are lost
		if err = grainnats.Salvage(dir); err == nil {
			srv, err = grainnats.Embed(dir)
		}
	}
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close()
	fmt.Println(srv.Conn().Status())
	// Output: CONNECTED
}
