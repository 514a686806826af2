//go:build linux || darwin

package grainnats_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

// alone runs the test again in a process of its own, and reports true only there.
func alone(t *testing.T) bool {
	const variable = "GRAINNATS_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
	cmd.Env = append(os.Environ(), variable+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// limitFiles stands for a full disk: until lift, no file of this process can be written past size.
func limitFiles(t *testing.T, size uint64) (lift func()) {
	var old syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: old.Max}))
	lift = func() { check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }
	t.Cleanup(lift)
	return lift
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) has(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), text)
}

func wantDiskFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, syscall.EFBIG) || !errors.Is(err, grain.ErrFull) || strings.Contains(err.Error(), "unreachable") {
		t.Fatalf("error = %v, want the disk's, matching ErrFull", err)
	}
}

func TestFullDiskRefusesItemsAndWorkEmptiesIt(t *testing.T) {
	if !alone(t) {
		return
	}
	var log syncBuffer
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	nc := embed(t, t.TempDir()).Conn()
	q := open[padded](t, nc, grainnats.AckWait(shortAckWait))
	limitFiles(t, 300<<10)
	n, err := fill(t, q, 32<<10)
	wantDiskFull(t, err)
	if !log.has("level=ERROR") || !log.has(syscall.EFBIG.Error()) {
		t.Error("the server's error was not logged")
	}

	// A producer that keeps trying does not keep bringing the server down.
	await(t, "the server is replaced", func() bool { return nc.Stats().Reconnects > 0 && nc.IsConnected() })
	for range 10 {
		wantDiskFull(t, q.Submit(t.Context(), paddedUpTo(2, 32<<10)...))
	}
	var done tally
	drain(t, nc, q, done.runPadded)
	wantUpTo(t, done.distinct(), n)
	if n := nc.Stats().Reconnects; n != 1 {
		t.Errorf("the server was replaced %d times", n)
	}
	submit(t, q, paddedUpTo(2, 32<<10)...)
}

func TestWorkWaitsOutADiskThatTakesNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	const n = 200
	dir := t.TempDir()
	srv := embed(t, dir)
	q := open[int](t, srv.Conn(), grainnats.AckWait(shortAckWait), noBackoff)
	submit(t, q, upTo(n)...)
	lift := limitFiles(t, 0)
	var tried, done tally
	stop := work(t, q, func(ctx context.Context, item int) error {
		if tried.add(item); item%10 == 5 && grain.Attempt(ctx) == 1 {
			return errBoom
		}
		return done.run(ctx, item)
	})
	await(t, "an item has run", func() bool { return tried.runs() > 0 })
	wantDiskFull(t, q.Submit(t.Context(), n))
	_, err := grainnats.Open[int](t.Context(), srv.Conn(), "other")
	wantDiskFull(t, err)

	lift()
	await(t, "Submit succeeds", func() bool { return q.Submit(t.Context(), n) == nil })
	awaitEmpty(t, srv.Conn())
	stop()
	wantUpTo(t, done.distinct(), n+1)
	check(srv.Close())
	embed(t, dir) // which finds no damage
}

func TestCloseOnAFullDiskLosesNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	dir := t.TempDir()
	srv := embed(t, dir)
	q := open[padded](t, srv.Conn())
	submit(t, q, paddedUpTo(10, 0)...)
	lift := limitFiles(t, 0)
	_, err := grainnats.Open[int](t.Context(), srv.Conn(), "other")
	wantDiskFull(t, err)
	wantDiskFull(t, q.Submit(t.Context(), padded{N: 10}))
	check(srv.Close())
	lift()
	wantUpTo(t, workOff(t, embed(t, dir).Conn()), 10)
}

// A copy of the folder of a stopped process is what kill -9 would leave at that moment.
func TestNoCrashPointIsDamage(t *testing.T) {
	t.Parallel()
	for seed, limit := range map[int]int{1: 120_000, 2: 1 << 30} { // the smallest blocks, and the default ones
		t.Run(fmt.Sprint("MaxBytes ", limit), func(t *testing.T) {
			t.Parallel()
			r, dir, image := rand.New(rand.NewPCG(uint64(seed), 1)), t.TempDir(), t.TempDir()
			var done tally
			busy := start(t, &done, "busy", dir, strconv.Itoa(seed), strconv.Itoa(limit))
			await(t, "it works", func() bool { return done.runs() > 0 })
			for point := range *crashPoints {
				check(syscall.Kill(busy.pid, syscall.SIGCONT))
				for before := done.runs(); done.runs() == before; {
					time.Sleep(time.Duration(r.IntN(5000)) * time.Microsecond)
				}
				check(syscall.Kill(busy.pid, syscall.SIGSTOP))
				must(syscall.Wait4(busy.pid, nil, syscall.WUNTRACED, nil))
				check(errors.Join(os.RemoveAll(image), os.CopyFS(image, os.DirFS(dir))))
				srv, err := grainnats.Embed(image)
				if err != nil {
					t.Fatalf("crash point %d: %v", point, err)
				}
				check(srv.Close())
				if _, err := os.Stat(filepath.Join(image, "grain.damaged")); err == nil {
					t.Fatalf("crash point %d: a stream was rebuilt", point)
				}
			}
		})
	}
}

var crashPoints = flag.Int("crash-points", 150, "how many TestNoCrashPointIsDamage tries with each size of block")

func TestEmbedStartsWithNoRoomForACopy(t *testing.T) {
	if !alone(t) {
		return
	}
	whole, cut := storeOf(t, 100, 100, false), storeOf(t, 100, 100, false)
	rewrite(blocks(cut, itemStream)[0], cutInHalf)
	lift := limitFiles(t, 4<<10)
	nc := embed(t, whole).Conn()
	for range 2 {
		_, err := grainnats.Embed(cut)
		wantError(t, err, "has lost 50")
	}
	lift()
	wantUpTo(t, workOff(t, nc), 100)
}
