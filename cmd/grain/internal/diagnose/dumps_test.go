package diagnose

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

// shop is a server in which a hub sends under the lock of a store, which its receiver wants.
var shop = map[string]string{
	"main.go": `package main

import (
	"net/http"

	"example.com/app/hub"
	"example.com/app/store"
)

func main() {
	h, s := hub.New(), new(store.Store)
	go h.Run(s)
	http.ListenAndServe("", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		s.Save(h)
	}))
}
`,
	"store/store.go": `package store

import "sync"

type Store struct{ mu sync.Mutex }

func (s *Store) Save(to interface{ Publish() }) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to.Publish()
}

func (s *Store) Count() {
	s.mu.Lock()
	defer s.mu.Unlock()
}
`,
	"hub/hub.go": `package hub

type Hub struct{ events chan int }

func New() *Hub { return &Hub{make(chan int)} }

func (h *Hub) Publish() {
	h.events <- 1
}

func (h *Hub) Run(s interface{ Count() }) {
	for range h.events {
		s.Count()
	}
}
`,
}

const (
	shopLock    = "sync.(*Mutex).Lock /go/src/sync/mutex.go:46"
	shopHandler = "main.main.func1 ROOT/main.go:14|net/http.(*conn).serve /go/src/net/http/server.go:2|by net/http.(*Server).Serve /go/src/net/http/server.go:3"
)

// A dumpText is a dump of a program that was built in root.
type dumpText struct {
	strings.Builder
	root string
	id   int
}

func (d *dumpText) add(state, frames string) {
	d.id++
	fmt.Fprintf(d, "goroutine %d [%s]:\n", d.id, state)
	for frame := range strings.SplitSeq(strings.ReplaceAll(frames, "ROOT", d.root), "|") {
		function, place, _ := strings.Cut(strings.TrimPrefix(frame, "by "), " ")
		if strings.HasPrefix(frame, "by ") {
			fmt.Fprintf(d, "created by %s in goroutine 1\n\t%s +0x1\n", function, place)
		} else {
			fmt.Fprintf(d, "%s(0x5ec2e7)\n\t%s +0x1\n", function, place)
		}
	}
	d.WriteString("\n")
}

// shopDump writes a dump of the shop, built in root, with some requests that wait for the lock.
func shopDump(root string, waiting int, deadlocked bool) string {
	text := &dumpText{root: root}
	add := text.add
	add("IO wait", "net.(*netFD).accept /go/src/net/fd_unix.go:1|main.main ROOT/main.go:13")
	add("chan send", "example.com/app/hub.(*Hub).Publish ROOT/hub/hub.go:8|example.com/app/store.(*Store).Save ROOT/store/store.go:10|"+shopHandler)
	run := "example.com/app/hub.(*Hub).Run ROOT/hub/hub.go:13|by main.main ROOT/main.go:12"
	if deadlocked {
		add("sync.Mutex.Lock", shopLock+"|example.com/app/store.(*Store).Count ROOT/store/store.go:14|"+run)
	} else {
		add("runnable", strings.Replace(run, ":13", ":12", 1))
	}
	for range waiting {
		add("sync.Mutex.Lock", shopLock+"|example.com/app/store.(*Store).Save ROOT/store/store.go:8|"+shopHandler)
	}
	return text.String()
}

func diagnoseDumps(t *testing.T, files map[string]string, dumps ...string) *Diagnosis {
	r := reader{log: io.Discard}
	run := r.newRun(writeModule(t, maps.Clone(files)))
	for _, dump := range dumps {
		if err := r.stream(t.Context(), run, strings.NewReader(dump)); err != nil {
			t.Fatal(err)
		}
	}
	return New("dump", run)
}

func places(found []check.Finding) (all []string) {
	for _, f := range found {
		all = append(all, f.String())
	}
	return all
}

func TestADeadlockAcrossPackagesIsFoundInADump(t *testing.T) {
	for _, root := range []string{"/build/checkout", "example.com/app", "C:/work/app"} {
		t.Run(root, func(t *testing.T) {
			t.Parallel()
			d := diagnoseDumps(t, shop, shopDump(root, 200, true))
			if !slices.Equal(places(hangs(d)), []string{"hub.go:8"}) || len(d.Findings) != 1 {
				t.Fatal(d.Unchecked(), told(hangs(d)))
			}
			f := d.Findings[0]
			for _, want := range []string{"waiting to lock s.mu at store.go:14", "s.mu has been held since store.go:8", "200 more goroutines"} {
				if !strings.Contains(f.Summary, want) {
					t.Errorf("no %q in: %s", want, f.Summary)
				}
			}
			if f.Kind != "deadlock" || f.Source != "h.events <- 1" || !filepath.IsAbs(f.File) || strings.Contains(told(d.Findings), "5ec2e7") {
				t.Errorf("%+v", f)
			}
		})
	}
}

func TestABusyLockIsNoDeadlock(t *testing.T) {
	t.Parallel()
	d := diagnoseDumps(t, shop, shopDump("/build", 200, false))
	if len(hangs(d)) > 0 || strings.Contains(d.Verdict(), "healthy") {
		t.Error(d.Verdict(), told(hangs(d)))
	}
}

// sessions has two goroutines for each session, which may both send at once.
const sessions = `package main

import "time"

type session struct{ events, replies chan int }

func (s *session) read() {
	for {
		s.events <- 1
		select {
		case <-s.replies:
		default:
		}
		time.Sleep(time.Second)
	}
}

func (s *session) handle() {
	for e := range s.events {
		s.replies <- e
	}
}

func main() {
	for {
		s := &session{make(chan int), make(chan int)}
		go s.read()
		go s.handle()
		time.Sleep(time.Second)
	}
}
`

func TestSessionsThatRunDoNotHideThoseInADeadlock(t *testing.T) {
	for _, c := range []struct {
		stuck, running int
		age            string
		want           int
	}{{200, 10, "", 1}, {1, 200, ", 5 minutes", 1}, {30, 200, "", 0}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			dump := &dumpText{root: "/build"}
			dump.add("sleep", "time.Sleep /go/src/runtime/time.go:1|main.main ROOT/main.go:29")
			for range c.stuck {
				dump.add("chan send"+c.age, "main.(*session).read ROOT/main.go:9|by main.main ROOT/main.go:27")
				dump.add("chan send"+c.age, "main.(*session).handle ROOT/main.go:20|by main.main ROOT/main.go:28")
			}
			for range c.running {
				dump.add("sleep", "time.Sleep /go/src/runtime/time.go:1|main.(*session).read ROOT/main.go:14|by main.main ROOT/main.go:27")
				dump.add("chan receive", "main.(*session).handle ROOT/main.go:19|by main.main ROOT/main.go:28")
			}
			found := hangs(diagnoseDumps(t, map[string]string{"main.go": sessions}, dump.String()))
			if len(found) != c.want || c.want == 1 && (found[0].Kind != "deadlock" || found[0].Goroutines != 2*c.stuck) {
				t.Errorf("want %d:%s", c.want, told(found))
			}
		})
	}
}

func TestSourceThatDoesNotFitIsNotUsed(t *testing.T) {
	t.Parallel()
	later := maps.Clone(shop)
	later["store/store.go"] = strings.Replace(shop["store/store.go"], "\n\n", "\n\n// A comment.\n", 1)
	for why, files := range map[string]map[string]string{"does not fit": later, "is not at hand": {}} {
		d := diagnoseDumps(t, files, shopDump("/build", 200, true))
		if len(d.Findings) > 0 || !slices.Contains(places(d.Suspects), "store.go:8") || !strings.Contains(fmt.Sprint(d.Unchecked()), why) {
			t.Errorf("%s: %v%s", why, d.Unchecked(), told(hangs(d)))
		}
		for _, f := range d.Suspects {
			if filepath.Base(f.File) == "store.go" && f.Source != "" {
				t.Errorf("it quotes %q", f.Source)
			}
		}
	}
}

func TestOnlyGoFilesAreQuoted(t *testing.T) {
	dir := writeModule(t, map[string]string{"secrets.txt": "hunter2\n"})
	dump := strings.ReplaceAll(shopDump("ROOT", 30, true), "ROOT/store/store.go:8", filepath.Join(dir, "secrets.txt")+":1")
	if d := diagnoseDumps(t, map[string]string{}, dump); len(d.Suspects) == 0 || strings.Contains(fmt.Sprintf("%+v", d.Suspects), "hunter2") {
		t.Errorf("%+v", d.Suspects)
	}
}

func TestTwoDumpsShowWhatGrows(t *testing.T) {
	watchers := func(first, n int) string {
		text := "goroutine 1 [sleep]:\nmain.main()\n\t/build/main.go:5 +0x1\n\n"
		for id := range n {
			text += fmt.Sprintf("goroutine %d [select]:\nmain.watch()\n\t/build/main.go:9 +0x1\ncreated by main.main in goroutine 1\n\t/build/main.go:4 +0x1\n\n", first+id)
		}
		return text
	}
	for name, c := range map[string]struct {
		first, n int
		grown    bool
	}{"more, and the old ones stay": {2, 40, true}, "more, but all are new": {100, 40, false}, "the same": {2, 10, false}} {
		d := diagnoseDumps(t, map[string]string{}, watchers(2, 10), watchers(c.first, c.n))
		if grown := strings.Contains(told(d.Suspects), "30 of them came"); grown != c.grown || len(d.Findings) > 0 {
			t.Errorf("%s:%s", name, told(hangs(d)))
		}
	}
}

func TestADumpOfABadEndNeverPasses(t *testing.T) {
	for _, banner := range []string{"panic: test timed out after 1s", "SIGQUIT: quit", "fatal error: all goroutines are asleep - deadlock!"} {
		d := diagnoseDumps(t, map[string]string{}, banner+"\n\ngoroutine 1 [sleep]:\nmain.main()\n\t/build/main.go:5 +0x1\n")
		if d.Trouble() == nil || !strings.Contains(d.Verdict(), ", but ") {
			t.Errorf("%s: %s", banner, d.Verdict())
		}
	}
}
