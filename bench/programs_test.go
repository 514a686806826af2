package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/grain/grain/internal/workload"
)

// postgresVariable holds the URL of a server for the program that needs one.
const postgresVariable = "GRAIN_BENCH_POSTGRES"

// connections is the size of that program's pool.
const connections = 8

// A program is real work, and the size that its author would give a pool of their own.
type program struct {
	name    string
	items   int
	workers int
	open    func(dir string) (itemFunc, error)
}

func programs() []program {
	return []program{
		{"thumbnails", 96, procs(), thumbnails},
		{"compiler", 64, procs(), compiler},
		{"postgres", 8000, connections, queries},
	}
}

func (p program) impls() []impl {
	return []impl{grainFor, {"own-pool", concIter(p.workers).run}, usualErrGroup}
}

// BenchmarkPrograms runs each in a new process. Its peak-MiB includes the processes that it starts.
func BenchmarkPrograms(b *testing.B) {
	for i, p := range programs() {
		for k, im := range p.impls() {
			b.Run("program="+p.name+"/impl="+im.name, func(b *testing.B) {
				if p.name == "postgres" && os.Getenv(postgresVariable) == "" {
					b.Skip("set ", postgresVariable)
				}
				var took, peak, running float64
				for b.Loop() {
					out, err := inChild("program", i*len(p.impls())+k)
					if err == nil {
						_, err = fmt.Sscan(string(out), &took, &peak, &running)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(took, "ns/op")
				b.ReportMetric(peak, "peak-MiB")
				b.ReportMetric(running, "running")
			})
		}
	}
}

func programInChild(arg string) error {
	i, err := strconv.Atoi(arg)
	if err != nil {
		return err
	}
	count := len(programs()[0].impls())
	p := programs()[i/count]
	dir, err := os.MkdirTemp("", "grain-bench")
	if err != nil {
		return err
	}
	task, err := p.open(dir)
	if err == nil {
		var busy busyClock
		j, start := countedJobs(scaled(p.items), busy.timing(task))(), time.Now()
		err = errors.Join(p.impls()[i%count].run(j), j.verify(1))
		took := time.Since(start)
		fmt.Println(int64(took), peakMiB()+children.peak, busy.meanRunning(took))
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// thumbnails reads a photograph of six megapixels, and writes it at a tenth of its width.
func thumbnails(dir string) (itemFunc, error) {
	const shrink = 10
	photo := image.NewYCbCr(image.Rect(0, 0, scaled(3000), 2000), image.YCbCrSubsampleRatio420)
	for i := range photo.Y {
		photo.Y[i] = byte(i/7) + byte(workload.Add(i)%16)
	}
	var file bytes.Buffer
	path := filepath.Join(dir, "photo.jpg")
	err := errors.Join(jpeg.Encode(&file, photo, nil), os.WriteFile(path, file.Bytes(), 0o600))
	return func(context.Context, int) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		large, err := jpeg.Decode(bytes.NewReader(data))
		if err != nil {
			return err
		}
		small := image.NewRGBA(image.Rectangle{Max: large.Bounds().Max.Div(shrink)})
		for y := range small.Rect.Dy() {
			for x := range small.Rect.Dx() {
				small.Set(x, y, large.At(x*shrink, y*shrink))
			}
		}
		return jpeg.Encode(io.Discard, small, nil)
	}, err
}

// compiler runs Go's own on a file of 300 functions.
func compiler(dir string) (itemFunc, error) {
	source := []byte("package p\n")
	for i := range scaled(300) {
		source = fmt.Appendf(source, "func F%d(m map[int]string) (s string) {\n\tfor k, v := range m {\n\t\tif k%%%d == 0 {\n\t\t\ts += v\n\t\t}\n\t}\n\treturn\n}\n", i, i+2)
	}
	path := filepath.Join(dir, "p.go")
	tool, err := exec.CommandContext(context.Background(), "go", "tool", "-n", "compile").Output()
	return func(ctx context.Context, i int) error {
		return children.run(exec.CommandContext(ctx, strings.TrimSpace(string(tool)), "-p", "p", "-o", fmt.Sprint(path, i, ".o"), path))
	}, errors.Join(err, os.WriteFile(path, source, 0o600))
}

// children follows the memory of the processes that a program has started, where /proc shows it.
var children childMemory

type childMemory struct {
	mu      sync.Mutex
	running map[int]bool
	peak    float64
}

func (c *childMemory) run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	c.note(cmd.Process.Pid, true)
	defer c.note(cmd.Process.Pid, false)
	return cmd.Wait()
}

// note adds up what no two of them share, whenever one ends.
func (c *childMemory) note(pid int, started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running = map[int]bool{}
	}
	if c.running[pid] = true; started {
		return
	}
	delete(c.running, pid)
	var sum float64
	for pid := range c.running {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		var kib float64
		_, _ = fmt.Sscan(rest, &kib) // it may have ended
		sum += kib / (1 << 10)
	}
	c.peak = max(c.peak, sum)
}

// queries each hold a connection for a millisecond.
func queries(string) (itemFunc, error) {
	config, err := pgxpool.ParseConfig(os.Getenv(postgresVariable))
	if err != nil {
		return nil, err
	}
	config.MaxConns = connections
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return func(ctx context.Context, i int) error {
		var got int
		err := pool.QueryRow(ctx, "select $1::int from pg_sleep(0.001)", i).Scan(&got)
		if got != i {
			return cmp.Or(err, fmt.Errorf("asked for %d, and got %d", i, got))
		}
		return err
	}, err
}
