package grain_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"log"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing/fstest"
	"time"

	"github.com/grain/grain"
)

// folder stands in for os.DirFS("some/folder").
var folder fs.FS = fstest.MapFS{
	"a.txt":           {Data: []byte("alpha\n")},
	"b.txt":           {Data: []byte("beta\n")},
	"c.txt":           {Data: []byte("gamma\n")},
	"old/a.txt":       {Data: []byte("alpha\n")},
	"old/notes/d.txt": {Data: []byte("delta\n")},
}

// Check that every file of a list can be read. The first failure stops the loop.
func ExampleFor() {
	ctx := context.Background()
	names := []string{"a.txt", "b.txt", "lost.txt", "c.txt"}

	err := grain.For(ctx, len(names), func(_ context.Context, i int) error {
		_, err := fs.Stat(folder, names[i])
		return err
	})
	if failure, ok := errors.AsType[*grain.IndexError](err); ok {
		fmt.Println(names[failure.Index], "is missing:", errors.Is(err, fs.ErrNotExist))
	}
	// Output: lost.txt is missing: true
}

// Hash a folder's files. The results are in the order of the input.
func ExampleMap() {
	ctx := context.Background()
	names, err := fs.Glob(folder, "*.txt")
	if err != nil {
		log.Fatal(err)
	}

	sums, err := grain.Map(ctx, names, func(_ context.Context, name string) ([32]byte, error) {
		data, err := fs.ReadFile(folder, name)
		return sha256.Sum256(data), err
	})
	if err != nil {
		log.Fatal(err)
	}

	for i, name := range names {
		fmt.Printf("%x  %s\n", sums[i][:4], name)
	}
	// Output:
	// b6a98d9c  a.txt
	// f2c82dec  b.txt
	// ae9a6306  c.txt
}

// Invert an image. A pixel is too little work for a function call, so each task takes a range.
func ExampleChunks() {
	ctx := context.Background()
	img := image.NewGray(image.Rect(0, 0, 640, 480))

	err := grain.Chunks(ctx, len(img.Pix), func(_ context.Context, lo, hi int) error {
		for i := lo; i < hi; i++ {
			img.Pix[i] = 255 - img.Pix[i]
		}
		return nil
	})

	fmt.Println("darkest pixel:", slices.Min(img.Pix), "error:", err)
	// Output: darkest pixel: 255 error: <nil>
}

// Integrate sin(x) from 0 to π. The sum has the same bits for any number of workers.
func ExampleReduce() {
	ctx := context.Background()
	const steps = 100_000
	const width = math.Pi / steps

	area, err := grain.Reduce(ctx, steps, func(_ context.Context, lo, hi int) (float64, error) {
		sum := 0.0
		for i := lo; i < hi; i++ {
			sum += math.Sin((float64(i)+0.5)*width) * width
		}
		return sum, nil
	}, func(a, b float64) float64 { return a + b })

	fmt.Printf("%.6f %v\n", area, err)
	// Output: 2.000000 <nil>
}

// Crawl a tree of folders. Each task starts one more for every folder it finds.
func ExampleRun() {
	ctx := context.Background()
	var (
		mu    sync.Mutex
		files []string
	)

	var crawl func(g *grain.Group, dir string)
	crawl = func(g *grain.Group, dir string) {
		g.Go(func(context.Context) error {
			entries, err := fs.ReadDir(folder, dir)
			for _, entry := range entries {
				if name := path.Join(dir, entry.Name()); entry.IsDir() {
					crawl(g, name)
				} else {
					mu.Lock()
					files = append(files, name)
					mu.Unlock()
				}
			}
			return err
		})
	}
	err := grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
		crawl(g, ".")
		return nil
	})

	slices.Sort(files)
	fmt.Println(files, err)
	// Output: [a.txt b.txt c.txt old/a.txt old/notes/d.txt] <nil>
}

// Report every bad row of an import, not just the first.
func ExampleKeepGoing() {
	ctx := context.Background()
	rows := []string{"12", "twelve", "7", "7.5"}

	numbers, err := grain.Map(ctx, rows, func(_ context.Context, row string) (int, error) {
		return strconv.Atoi(row)
	}, grain.KeepGoing())

	fmt.Println(numbers)
	var all interface{ Unwrap() []error }
	if errors.As(err, &all) {
		for _, err := range all.Unwrap() {
			if failure, ok := errors.AsType[*grain.IndexError](err); ok {
				fmt.Printf("row %d: %v\n", failure.Index, failure.Err)
			}
		}
	}
	// Output:
	// [12 0 7 0]
	// row 1: strconv.Atoi: parsing "twelve": invalid syntax
	// row 3: strconv.Atoi: parsing "7.5": invalid syntax
}

// Show progress once a minute. The last call has the final counts.
func ExampleWatch() {
	ctx := context.Background()
	names := []string{"a.txt", "b.txt", "c.txt"}

	progress := grain.Watch(time.Minute, func(s grain.Stats) {
		fmt.Printf("%d of %d read, %d failed\n", s.Succeeded, len(names), s.Failed)
	})
	_, err := grain.Map(ctx, names, func(_ context.Context, name string) ([]byte, error) {
		return fs.ReadFile(folder, name)
	}, progress)
	if err != nil {
		log.Fatal(err)
	}
	// Output: 3 of 3 read, 0 failed
}

// Compress files with one gzip.Writer for each worker, since a new one costs
// about a megabyte. Each task has an output of its own.
func ExampleLocal() {
	ctx := context.Background()
	names := []string{"a.txt", "b.txt", "c.txt"}

	zippers := grain.NewLocal(func() *gzip.Writer { return gzip.NewWriter(nil) })
	packed, err := grain.Map(ctx, names, func(ctx context.Context, name string) ([]byte, error) {
		data, err := fs.ReadFile(folder, name)
		if err != nil {
			return nil, err
		}
		var out bytes.Buffer
		zip := zippers.Get(ctx)
		zip.Reset(&out)
		_, err = zip.Write(data)
		err = errors.Join(err, zip.Close())
		return out.Bytes(), err
	})
	if err != nil {
		log.Fatal(err)
	}

	// Joined, they are one gzip file.
	archive, err := gzip.NewReader(bytes.NewReader(slices.Concat(packed...)))
	if err != nil {
		log.Fatal(err)
	}
	text, err := io.ReadAll(archive)
	fmt.Printf("%q %v\n", text, err)
	// Output: "alpha\nbeta\ngamma\n" <nil>
}

// Read rows no faster than they are stored, however many there are.
func ExampleGroup_Submit() {
	ctx := context.Background()
	rows := bufio.NewScanner(strings.NewReader(strings.Repeat("a row\n", 10_000)))
	var stored atomic.Int64
	store := func(context.Context, string) error { stored.Add(1); return nil }

	err := grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
		for rows.Scan() {
			row := rows.Text()
			if err := g.Submit(ctx, func(ctx context.Context) error { return store(ctx, row) }); err != nil {
				return err
			}
		}
		return rows.Err()
	})

	fmt.Println(stored.Load(), err)
	// Output: 10000 <nil>
}
