package input_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/text/encoding/unicode"

	"github.com/grain/grain/cmd/grain/internal/diagnose/input"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const dump = `goroutine 9 [running]:
main.report({0x5d1e20, 0xc000012345})
	C:/My Code/app/main.go:60 +0x6b
created by main.main in goroutine 1
	C:/My Code/app/main.go:14 +0x25

goroutine 1 gp=0xc000002380 m=nil [semacquire, 12 minutes, locked to thread]:
sync.runtime_Semacquire(0xc00001c0a8?)
	C:/Program Files/Go/src/runtime/sema.go:62 +0x25 fp=0xc00006 sp=0xc00005 pc=0x46a
sync.(*WaitGroup).Wait(0x0?)
	C:/Program Files/Go/src/sync/waitgroup.go:116 +0x48
main.main()
	C:/My Code/app/main.go:20 +0x66

goroutine 7 [chan send (leaked), 3 minutes labels:{"job": "a\n]: b"}]:
main.(*queue[...]).put(...)
	C:/My Code/app/queue.go:31
main.main.gowrap1()
	C:/My Code/app/main.go:17 +0x1c
created by main.main in goroutine 1
	C:/My Code/app/main.go:17 +0x3d

goroutine 8 [chan send (leaked)]:
main.(*queue[...]).put(...)
	C:/My Code/app/queue.go:31
main.main.gowrap1()
	C:/My Code/app/main.go:17 +0x1c
created by main.main in goroutine 1
	C:/My Code/app/main.go:17 +0x3d
`

const inDump = `2 send leaked 3m main.(*queue[...]).put C:/My Code/app/queue.go:31 from main.go:17
1 other 0m main.report C:/My Code/app/main.go:60 from main.go:14
1 WaitGroup 12m main.main C:/My Code/app/main.go:20 from .:0
`

func read(t testing.TB, text string) []*snapshot.Snapshot {
	t.Helper()
	dumps, err := input.Dumps(t.Context(), strings.NewReader(text), "x")
	if err != nil {
		t.Fatal(err)
	}
	return dumps
}

func describe(s *snapshot.Snapshot) (text string) {
	for _, b := range s.Buckets {
		leaked := map[bool]string{true: " leaked"}[b.Leaked]
		at := b.Stack.Inner
		text += fmt.Sprintf("%d %v%s %dm %s %s:%d from %v\n", b.Count, b.Op, leaked, b.Minutes, at.Function, at.File, at.Line, b.Creator)
	}
	return text
}

func eachLine(f func(i int, line string) string) (text string) {
	for i, line := range strings.Split(dump, "\n") {
		text += f(i, line) + "\n"
	}
	return text
}

// from returns the dump from a text in it on.
func from(text string) string {
	_, rest, _ := strings.Cut(dump, text)
	return text + rest
}

func quote(s string) string {
	text, _ := json.Marshal(s)
	return string(text)
}

func pack(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestEveryFormOfADumpReadsTheSame(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(dump)
	lone := "goroutine 5 [running]:\nruntime/debug.Stack()\n\t/go/src/runtime/debug/stack.go:26 +0x5e\ncreated by main.f in goroutine 1\n\t/app/f.go:1 +0x1\n"
	for name, text := range map[string]string{
		"as it is":       dump,
		"CRLF":           strings.ReplaceAll(dump, "\n", "\r\n"),
		"UTF-16":         utf16,
		"gzip":           pack(dump),
		"no indents":     strings.ReplaceAll(dump, "\t", ""),
		"hard spaces":    strings.ReplaceAll(dump, "\t", "\u00a0\u00a0"),
		"no blank lines": strings.ReplaceAll(dump, "\n\n", "\n"),
		"quoted":         eachLine(func(_ int, l string) string { return "> " + l }),
		"coloured":       eachLine(func(_ int, l string) string { return "\x1b[36mapp-1  |\x1b[0m " + l }),
		"times": eachLine(func(i int, l string) string {
			return fmt.Sprintf("Mar  1 10:00:%d h app[81]: %s", i*7, strings.TrimSpace(l))
		}),
		"grep -n":           eachLine(func(i int, l string) string { return fmt.Sprintf("app.log:%d:%s", i, l) }),
		"changing prefixes": eachLine(func(i int, l string) string { return fmt.Sprintf("%x %s", 1000+i*77, l) }),
		"among other lines": eachLine(func(_ int, l string) string { return l + "\nserved /a (200) for 10.0.0.1:80" }),
		"after one prefix":  "2026/03/01 10:00:00 stacks: " + dump,
		"between panics":    lone + lone + dump + lone,
		"a JSON field":      `{"level":"warn","stack":` + quote(dump) + `,"n":1}`,
		"JSON within JSON":  `{"log":` + quote(`{"stack":`+quote(dump)+`}`) + `}`,
		"a logfmt field":    `level=warn msg=` + strconv.Quote(dump),
		"rsyslog":           strings.NewReplacer("\n", "#012", "\t", "#011").Replace(dump),
		"go test -json":     eachLine(func(i int, l string) string { return fmt.Sprintf(`{"Time":"%d","Output":%s}`, i, quote(l+"\n")) }),
		"a record a line":   eachLine(func(i int, l string) string { return fmt.Sprintf(`{"msg":%s,"id":"%x"}`, quote(l), i) }),
	} {
		dumps := read(t, text)
		if got := describe(dumps[0]); len(dumps) != 1 || got != inDump || dumps[0].Partial {
			t.Errorf("%s: %d dumps, the first %+v with:\n%s", name, len(dumps), dumps[0], got)
		}
	}
}

func TestACutDumpGivesWhatItHas(t *testing.T) {
	for _, end := range []string{"goroutine 8 [chan send (leaked)]:\n", "goroutine 8 [chan send (leaked)]:\nmain.(*queue[...]).put(...)\n\tC:/My Code/app/queue.go:3"} {
		before, _, _ := strings.Cut(dump, end)
		if d := read(t, before+end)[0]; !d.Cut || !d.Partial || d.Count() != 3 {
			t.Errorf("cut after %q: %+v", end, d)
		}
	}
	packed := pack(dump)
	if d := read(t, packed[:len(packed)-4])[0]; !d.Cut {
		t.Errorf("cut gzip: %+v", d)
	}
	if d := read(t, from("main.main()"))[0]; !d.Partial || d.Count() != 2 {
		t.Errorf("without its start: %+v", d)
	}
}

func TestAFinalizerHasNoCreator(t *testing.T) {
	const finalizer = "\ngoroutine 99 [chan send]:\nmain.free()\n\t/app/main.go:9 +0x1\nruntime.runFinalizers()\n\t/go/src/runtime/mfinal.go:272 +0x1\n"
	if d := read(t, dump+finalizer)[0]; d.Cut {
		t.Error("the dump counts as cut short")
	}
}

func TestDumpsAreToldApart(t *testing.T) {
	asleep := "fatal error: all goroutines are asleep - deadlock!\n\n" + from("goroutine 1 gp")
	var got []snapshot.Cause
	for _, d := range read(t, dump+dump+"panic: test timed out after 1s\n\n"+dump+"SIGQUIT: quit\n"+dump+asleep) {
		got = append(got, d.Cause)
	}
	if want := []snapshot.Cause{snapshot.Asked, snapshot.Asked, snapshot.Timeout, snapshot.Crash, snapshot.Asleep}; !slices.Equal(got, want) {
		t.Errorf("got causes %v, want %v", got, want)
	}
}

func TestWhatThisRuntimeWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		wg.Add(1)
		defer wg.Done()
		for i := range 5 {
			go pprof.Do(t.Context(), pprof.Labels("n", strconv.Itoa(i)), func(context.Context) { wg.Wait() })
		}
		synctest.Wait()
		for debug := range 3 {
			var text strings.Builder
			if err := pprof.Lookup("goroutine").WriteTo(&text, debug); err != nil {
				t.Fatal(err)
			}
			d := read(t, text.String())[0]
			b := d.Buckets[0]
			if b.Count != 5 || b.Op != stack.WaitGroup || !strings.HasSuffix(b.Stack.Inner.File, "dump_test.go") ||
				d.Partial || d.Profile != (debug < 2) || b.Durable != (debug == 2) {
				t.Errorf("debug=%d: %+v starts with %+v", debug, d, b)
			}
		}
	})
}

func TestAFileWithoutGoroutinesIsNamed(t *testing.T) {
	profile := func(name string, debug int) string {
		var text strings.Builder
		_ = pprof.Lookup(name).WriteTo(&text, debug)
		return text.String()
	}
	for text, want := range map[string]string{
		"":                             "x is empty",
		"hello, goroutine 1 [a]":       "has no goroutines in it. To get a dump",
		"\x7fELF\x00\x00":              "is a binary file",
		profile("heap", 0):             "is a heap profile",
		profile("heap", 1):             "is a heap profile",
		profile("goroutine", 0)[:200]:  "cut short",
		pack("go 1.26 trace\x00\x00."): "compressed trace",
	} {
		if _, err := input.Dumps(t.Context(), strings.NewReader(text), "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
	if input.CheckSize("x", input.MaxSize) != nil || input.CheckSize("x", input.MaxSize+1) == nil {
		t.Error("the limit on size is not MaxSize")
	}
}

// crowd streams a dump of n goroutines with 100 different stacks.
func crowd(n int) io.Reader {
	r, w := io.Pipe()
	go func() {
		var text []byte
		for i := 1; i <= n; i++ {
			text = fmt.Appendf(text, `goroutine %d [sync.Mutex.Lock]:
internal/sync.runtime_SemacquireMutex(0xc000%06x?, 0x0?, 0x0?)
	/usr/local/go/src/runtime/sema.go:95 +0x25
internal/sync.(*Mutex).lockSlow(0xc000012340)
	/usr/local/go/src/internal/sync/mutex.go:149 +0x15d
sync.(*Mutex).Lock(...)
	/usr/local/go/src/sync/mutex.go:46
example.com/shop/store.(*Store).Save(0xc000012340, {0x7af00c, 0x5})
	/src/shop/store/store.go:%d +0x53
created by main.serve in goroutine 1
	/src/shop/main.go:29 +0x3d

`, i, i, 1+i%100)
			if i%100 == 0 || i == n {
				_, _ = w.Write(text)
				text = text[:0]
			}
		}
		w.Close()
	}()
	return r
}

func TestMemoryFollowsTheDistinctStacks(t *testing.T) {
	held := func(n int) int64 {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		dumps, err := input.Dumps(t.Context(), crowd(n), "x")
		runtime.GC()
		runtime.ReadMemStats(&after)
		if err != nil || dumps[0].Count() != n || len(dumps[0].Buckets) != 100 {
			t.Fatal(dumps, err)
		}
		return int64(after.HeapAlloc) - int64(before.HeapAlloc)
	}
	if few, many := held(100*snapshot.MaxMembers), held(200*snapshot.MaxMembers); many > few+few/4 {
		t.Errorf("%d bytes, and %d for twice the goroutines", few, many)
	}
}

func FuzzDumps(f *testing.F) {
	f.Add(dump)
	f.Add(`{"stack":` + quote(dump) + `}`)
	f.Add("goroutineleak profile: total 2\n2 @ 0x1 0x2\n#\t0x1\tmain.f+0x1\t/a.go:3\n")
	f.Fuzz(func(t *testing.T, text string) {
		dumps, err := input.Dumps(t.Context(), strings.NewReader(text), "x")
		if (err == nil) == (len(dumps) == 0) || errors.Is(err, io.EOF) && !strings.HasPrefix(text, "\x1f\x8b") {
			t.Fatalf("%d dumps, and %v", len(dumps), err)
		}
		for _, d := range dumps {
			for _, b := range d.Buckets {
				if b.Count < len(b.Members) || len(b.Stack.Owners) != len(b.Stack.Frames) {
					t.Fatalf("%+v", b)
				}
			}
		}
	})
}
