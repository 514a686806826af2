package grainnats_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

const roleVariable = "GRAINNATS_TEST_ROLE"

// roles are what the test binary can be when a test starts it as a process.
var roles = map[string]func(args []string){
	"worker":   workerRole,
	"producer": producerRole,
	"holder":   holderRole,
	"busy":     busyRole,
	"victim":   victimRole,
	"node":     nodeRole,
}

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		check(flag.Set("test.parallel", "4")) // most tests wait on a server's timers; the command line still overrides this
		os.Exit(m.Run())
	}
	go role(os.Args[1:])
	_, _ = io.Copy(io.Discard, os.Stdin) // closed when the parent ends, however it does
}

// workerRole works on the queue at a URL with a number of workers. Each item
// takes the given time and is then printed.
func workerRole(args []string) {
	ctx, delay := context.Background(), must(time.ParseDuration(args[2]))
	q := must(grainnats.Open[int](ctx, dial(args[0]), queueName))
	fmt.Println("ready")
	check(q.Work(ctx, func(_ context.Context, item int) error {
		time.Sleep(delay)
		fmt.Println(item)
		return nil
	}, grain.Workers(must(strconv.Atoi(args[1])))))
}

// producerRole embeds a server in a folder, submits a number of items, and is killed.
func producerRole(args []string) {
	ctx := context.Background()
	q := must(grainnats.Open[int](ctx, must(grainnats.Embed(args[0])).Conn(), queueName))
	check(q.Submit(ctx, upTo(must(strconv.Atoi(args[1])))...))
	die()
}

// holderRole embeds a server in a folder and stays, keeping only the connection.
func holderRole(args []string) {
	nc := must(grainnats.Embed(args[0])).Conn()
	for range 3 {
		finalized := make(chan struct{})
		runtime.SetFinalizer(new([64]byte), func(*[64]byte) { close(finalized) })
		runtime.GC()
		<-finalized
	}
	fmt.Println(nc.Status())
}

// busyRole embeds a server in a folder, with a seed and a cap on the queue's bytes.
// It submits, fails, retries and forgets without end, and prints each item.
func busyRole(args []string) {
	ctx, r, limit := context.Background(), rand.New(rand.NewPCG(uint64(must(strconv.Atoi(args[1]))), 0)), must(strconv.Atoi(args[2]))
	q := must(grainnats.Open[padded](ctx, must(grainnats.Embed(args[0])).Conn(), queueName,
		grainnats.MaxBytes(int64(limit)), grainnats.AckWait(shortAckWait), grainnats.Attempts(3), noBackoff))
	go func() {
		for {
			_ = q.Submit(ctx, paddedUpTo(1+r.IntN(5), min(limit/4, 800<<10)>>r.IntN(7))...) // it is often full
			for _, f := range must(q.Failures().Collect(ctx)) {
				_ = q.Forget(ctx, f)
			}
		}
	}()
	check(q.Work(ctx, func(ctx context.Context, item padded) error {
		if fmt.Println(item.N); item.N == 4 || item.N == 2 && grain.Attempt(ctx) == 1 {
			return errBoom
		}
		return nil
	}))
}

const poison = 0

// connectTo connects to a URL, or to a server that it embeds in a folder.
func connectTo(where, place string) (nc *nats.Conn, done func()) {
	if where == "remote" {
		nc = dial(place)
		return nc, nc.Close
	}
	srv := must(grainnats.Embed(place))
	return srv.Conn(), func() { check(srv.Close()) }
}

// victimRole works on a queue with a number of attempts, and is killed by the
// poison. It prints the other items, and "empty" if it outlives them all.
func victimRole(args []string) {
	nc, _ := connectTo(args[0], args[1])
	ctx := context.Background()
	q := must(grainnats.Open[int](ctx, nc, queueName, grainnats.Attempts(must(strconv.Atoi(args[2])))))
	go func() {
		js := must(nc.JetStream(nats.MaxWait(patience)))
		for must(js.StreamInfo(itemStream)).State.Msgs > 0 {
			time.Sleep(5 * time.Millisecond)
		}
		fmt.Println("empty")
	}()
	const delay = 30 * time.Millisecond
	check(q.Work(ctx, func(_ context.Context, item int) error {
		if item == poison {
			time.Sleep(delay)
			die()
		}
		time.Sleep(2 * delay)
		fmt.Println(item)
		return nil
	}, grain.Workers(8)))
}

// nodeRole is a server of a cluster, with a name, a folder, a route to
// another and more configuration. It prints its addresses for clients and for routes.
func nodeRole(args []string) {
	opts := configured(args[3], args[1])
	opts.ServerName, opts.Routes = args[0], server.RoutesFromStr("nats://"+args[2])
	opts.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}
	srv := startServer(opts)
	fmt.Println(srv.ClientURL(), srv.ClusterAddr())
}

// die is kill -9 of this process.
func die() {
	check(must(os.FindProcess(os.Getpid())).Kill())
	select {}
}

type child struct {
	pid   int
	lines <-chan string // what it prints, numbers aside; closed when it has ended
	kill  func()        // kill -9; returns once all it printed has been read
}

// start runs a role in a new process. The numbers it prints go to items.
func start(tb testing.TB, items *tally, role string, args ...string) child {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stderr = os.Stderr
	must(cmd.StdinPipe())
	out := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())

	lines := make(chan string, 2)
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(lines)
		for out.Scan() {
			if item, err := strconv.Atoi(out.Text()); err == nil {
				items.add(item)
			} else {
				lines <- out.Text()
			}
		}
		_ = cmd.Wait() // a child only ever ends by being killed
	})
	kill := func() {
		_ = cmd.Process.Kill()
		reader.Wait()
	}
	tb.Cleanup(kill)
	return child{cmd.Process.Pid, lines, kill}
}
