package grain_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"log"
	"math"
	"net/mail"
	"path"
	"sync"
	"time"

	"github.com/grain/grain"
)

// traceKey stands in for the key under which a tracing library keeps a request's span.
type traceKey struct{}

// sendMail stands in for a call to a mail server.
func sendMail(_ context.Context, to string) error {
	_, err := mail.ParseAddress(to)
	return err
}

// Send mail in the background. A task outlives its request, but KeepValues lets
// it see the request's trace.
func ExamplePool() {
	ctx := context.Background()
	send := func(ctx context.Context, to string) error {
		fmt.Println("trace", ctx.Value(traceKey{}), "sends to", to)
		return sendMail(ctx, to)
	}

	outbox := grain.NewPool(send, func(to string, err error) {
		fmt.Println("not sent to", to, "-", err)
	}, grain.MaxWait(100*time.Millisecond), grain.KeepValues())

	for trace, to := range map[string]string{"7f3a": "sales@example.com", "c210": "sales"} {
		ctx := context.WithValue(ctx, traceKey{}, trace)
		// In a request's handler:
		if err := outbox.Submit(ctx, to); err != nil {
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
	// trace 7f3a sends to sales@example.com
	// trace c210 sends to sales
	// not sent to sales - mail: missing '@' or angle-addr
}

// Crawl a tree with a pool whose tasks submit more items, and wait for the last.
func ExamplePool_Idle() {
	ctx := context.Background()

	var dirs *grain.Pool[string]
	dirs = grain.NewPool(func(ctx context.Context, dir string) error {
		entries, err := fs.ReadDir(folder, dir)
		for _, entry := range entries {
			if entry.IsDir() {
				err = errors.Join(err, dirs.Submit(ctx, path.Join(dir, entry.Name())))
			}
		}
		return err
	}, func(dir string, err error) { log.Println(dir, err) }, grain.Queue(math.MaxInt))
	err := errors.Join(dirs.Submit(ctx, "."), dirs.Idle(ctx), dirs.Close(ctx))

	fmt.Println(dirs.Stats().Succeeded, "folders,", err)
	// Output: 3 folders, <nil>
}

// Hold mail back while its server restarts. What is urgent then goes first.
func ExampleWithPriority() {
	ctx := context.Background()
	outbox := grain.NewPool(func(_ context.Context, subject string) error {
		fmt.Println(subject)
		return nil
	}, func(subject string, err error) { log.Println(subject, err) }, grain.Workers(1))

	outbox.Pause()
	err := errors.Join(
		outbox.Submit(ctx, "newsletter"),
		outbox.Submit(grain.WithPriority(ctx, 1), "password reset"),
	)
	outbox.Resume()

	if err := errors.Join(err, outbox.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// password reset
	// newsletter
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

// Keep the images that are being decoded within 256 MiB, whatever their sizes.
func ExampleLimiter_DoN() {
	ctx := context.Background()
	photos := []image.Point{{8000, 6000}, {6000, 4000}, {640, 480}}
	makeThumbnail := func(_ context.Context, size image.Point) error { // stands in for decoding and scaling
		fmt.Println("scaled", size)
		return nil
	}

	memory := grain.NewLimiter(grain.Workers(256 << 20))
	err := grain.For(ctx, len(photos), func(ctx context.Context, i int) error {
		size := photos[i]
		return memory.DoN(ctx, 4*size.X*size.Y, func(ctx context.Context) error {
			return makeThumbnail(ctx, size)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// scaled (8000,6000)
	// scaled (6000,4000)
	// scaled (640,480)
}

// Log each change of a limit, with its reason.
func ExampleObserve() {
	logResizes := grain.Observe(grain.Observer{Resized: func(from, to int, why string) {
		fmt.Printf("limit %d -> %d: %s\n", from, to, why)
	}})

	database := grain.NewLimiter(grain.MaxWorkers(16), logResizes)
	database.Resize(4)
	// Output: limit 16 -> 4: Resize was called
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
