package grain_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"log/slog"
	"net/mail"
	"os"
	"path"
	"sync"
	"time"

	"github.com/grain/grain"
)

// requestLogger stands in for the logger that a server gives each request.
func requestLogger(traceID string) *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime})).With("trace", traceID)
}

// sendMail stands in for a call to a mail server.
func sendMail(_ context.Context, to string) error {
	_, err := mail.ParseAddress(to)
	return err
}

// Send mail in the background. A task outlives its request and does not get
// the request's context, so the item carries the request's logger.
func ExamplePool() {
	ctx := context.Background()

	type email struct {
		to  string
		log *slog.Logger // has the trace id of the request
	}
	outbox := grain.NewPool(func(ctx context.Context, e email) error {
		if err := sendMail(ctx, e.to); err != nil {
			return err
		}
		e.log.Info("sent", "to", e.to)
		return nil
	}, func(e email, err error) {
		e.log.Error("not sent", "to", e.to, "err", err)
	}, grain.MaxWorkers(8), grain.MaxWait(100*time.Millisecond))

	for trace, to := range map[string]string{"7f3a": "sales@example.com", "c210": "sales"} {
		// In a request's handler:
		if err := outbox.Submit(ctx, email{to, requestLogger(trace)}); err != nil {
			fmt.Println("try again later:", err)
		}
	}

	// At shutdown:
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := outbox.Close(ctx); err != nil {
		fmt.Println("some mail was left:", err)
	}
	// Unordered output:
	// level=INFO msg=sent trace=7f3a to=sales@example.com
	// level=ERROR msg="not sent" trace=c210 to=sales err="mail: missing '@' or angle-addr"
}

// Apply each account's transfers in order, and different accounts' at the same time.
func ExampleNewKeyedPool() {
	ctx := context.Background()
	type transfer struct {
		account string
		amount  int
	}
	balances := map[string]*int{"checking": new(0), "savings": new(0)}

	ledger := grain.NewKeyedPool(
		func(t transfer) string { return t.account },
		func(_ context.Context, t transfer) error {
			balance := balances[t.account] // no lock: no other task has this account
			if *balance+t.amount < 0 {
				return errors.New("insufficient funds")
			}
			*balance += t.amount
			return nil
		},
		func(t transfer, err error) { fmt.Println(t.account, t.amount, err) },
	)

	for _, t := range []transfer{{"checking", 100}, {"savings", 50}, {"checking", -70}, {"checking", -70}, {"savings", -20}} {
		if err := ledger.Submit(ctx, t); err != nil {
			log.Fatal(err)
		}
	}
	if err := ledger.Close(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(*balances["checking"], *balances["savings"])
	// Output:
	// checking -70 insufficient funds
	// 30 30
}

// Let all requests together read at most four files at once. Each gets its own
// result, or ErrFull if it has to wait too long.
func ExampleLimiter() {
	ctx := context.Background()

	disk := grain.NewLimiter(grain.Workers(4), grain.Queue(100), grain.MaxWait(time.Second))
	read := func(ctx context.Context, name string) (data []byte, err error) {
		err = disk.Do(ctx, func(context.Context) error {
			data, err = fs.ReadFile(folder, name)
			return err
		})
		return data, err
	}

	var requests sync.WaitGroup
	for _, name := range []string{"a.txt", "b.txt", "c.txt"} {
		requests.Go(func() {
			data, err := read(ctx, name)
			fmt.Printf("%s: %q %v\n", name, data, err)
		})
	}
	requests.Wait()
	// Unordered output:
	// a.txt: "alpha\n" <nil>
	// b.txt: "beta\n" <nil>
	// c.txt: "gamma\n" <nil>
}

// Add up the size of a tree with at most two tasks at work, however deep it is.
// A task that waits for its subfolders lends them its slot.
func ExampleWithin() {
	ctx := context.Background()

	disk := grain.NewLimiter(grain.Workers(2))
	var sizeOf func(ctx context.Context, dir string) (int64, error)
	sizeOf = func(ctx context.Context, dir string) (total int64, err error) {
		entries, err := fs.ReadDir(folder, dir)
		if err != nil {
			return 0, err
		}
		sizes, err := grain.Map(ctx, entries, func(ctx context.Context, entry fs.DirEntry) (int64, error) {
			if entry.IsDir() {
				return sizeOf(ctx, path.Join(dir, entry.Name()))
			}
			info, err := entry.Info()
			if err != nil {
				return 0, err
			}
			return info.Size(), nil
		}, grain.Within(disk))
		for _, size := range sizes {
			total += size
		}
		return total, err
	}

	fmt.Println(sizeOf(ctx, "."))
	// Output: 29 <nil>
}
