package grainnats_test

import (
	"archive/zip"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats"
)

var newFixture = flag.String("new-fixture", "", "write a folder of this version's to a new zip `file`")

type order struct {
	ID    int      `json:"id"`
	Lines []string `json:"lines"`
}

// What each fixture holds.
var (
	failedOrder  = order{1, []string{"gave up"}}
	triedOrder   = order{2, []string{"failed once"}}
	waitingOrder = order{3, []string{"not tried", "<é>"}}
)

const fixtureError = "card declined:\n\"expired\""

// The files in testdata are folders that released versions wrote through Embed.
// Users have such folders, so none may ever be changed or removed.
func TestReadsFormat1(t *testing.T) {
	t.Parallel()
	readFixture(t, "testdata/format1.zip")
}

// Release 4c479b8 finished one more item in this folder, and was killed as its last Submit returned.
func TestReadsFormat1AfterAKill(t *testing.T) {
	t.Parallel()
	readFixture(t, "testdata/format1-killed.zip")
}

func readFixture(t *testing.T, file string) {
	archive := must(zip.OpenReader(file))
	defer archive.Close()
	dir := t.TempDir()
	check(os.CopyFS(dir, archive))
	nc := embed(t, dir).Conn()
	if _, err := os.Stat(filepath.Join(dir, "grain.damaged")); err == nil {
		t.Error("a stream was rebuilt")
	}
	q := open[order](t, nc, grainnats.Attempts(2), noBackoff, neverExpire)

	list := failures(t, q)
	if len(list) != 1 || !reflect.DeepEqual(list[0].Item, failedOrder) || list[0].Error != fixtureError ||
		list[0].Attempts != 1 || string(list[0].Data) != `{"id":1,"lines":["gave up"]}` || list[0].Time.IsZero() {
		t.Errorf("failures = %+v", list)
	}

	// Of its two attempts, the item that was tried has one left.
	var mu sync.Mutex
	ran := map[int][]order{}
	drain(t, nc, q, func(_ context.Context, o order) error {
		mu.Lock()
		defer mu.Unlock()
		ran[o.ID] = append(ran[o.ID], o)
		return errBoom
	})
	if want := map[int][]order{2: {triedOrder}, 3: {waitingOrder, waitingOrder}}; !reflect.DeepEqual(ran, want) {
		t.Errorf("ran %v, want %v", ran, want)
	}
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("only for a new stored format: -new-fixture testdata/formatN.zip")
	}
	dir := t.TempDir()
	srv := embed(t, dir)
	for i, o := range []order{failedOrder, triedOrder} {
		q := open[order](t, srv.Conn(), grainnats.Attempts(i+1), grainnats.Backoff(time.Second, time.Second))
		submit(t, q, o)
		ctx, stop := context.WithCancel(t.Context())
		_ = q.Work(ctx, func(context.Context, order) error { stop(); return errors.New(fixtureError) }, grain.Workers(1))
		stop()
	}
	submit(t, open[order](t, srv.Conn()), waitingOrder)
	check(srv.Close())

	file := must(os.OpenFile(*newFixture, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
	archive := zip.NewWriter(file)
	check(errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
}
