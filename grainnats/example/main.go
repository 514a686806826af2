// Command example queues a mail to each address given, and then sends whatever
// is in the queue until Ctrl-C. Kill it halfway, and the next run does the rest.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

type mail struct{ To string }

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: example FOLDER [ADDRESS...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2:], os.Stdout)
	stop()
	if !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string, addresses []string, out io.Writer) error {
	srv, err := grainnats.Embed(dir)
	if err != nil {
		return err
	}
	defer srv.Close()

	q, err := grainnats.Open[mail](ctx, srv.Conn(), "mail", grainnats.AckWait(5*time.Second))
	if err != nil {
		return err
	}
	for _, to := range addresses {
		if err := q.Submit(ctx, mail{To: to}); err != nil {
			return err
		}
	}
	return q.Work(ctx, func(_ context.Context, m mail) error {
		_, err := fmt.Fprintln(out, "sent to", m.To)
		return err
	}, grain.Rate(1, time.Second))
}
