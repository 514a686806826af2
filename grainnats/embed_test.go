package grainnats_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/grain/grain/grainnats"
)

func TestEmbedRefusesASecondUser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := embed(t, dir)
	_, err := grainnats.Embed(dir)
	wantError(t, err, "already in use")
	submit(t, open[int](t, first.Conn()), 0)
	check(first.Close())

	other := start(t, new(tally), "holder", dir)
	receive(t, other.lines)
	_, err = grainnats.Embed(dir)
	wantError(t, err, "already in use")
	other.kill()

	if n := stored(t, embed(t, dir).Conn(), itemStream); n != 1 {
		t.Errorf("%d items are left, want 1", n)
	}
}

func TestLockOutlastsTheServerValue(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	receive(t, start(t, nil, "holder", dir).lines)
	_, err := grainnats.Embed(dir)
	wantError(t, err, "already in use")
	wantError(t, grainnats.Salvage(dir), "already in use")
}

func TestEmbedInABadFolder(t *testing.T) {
	t.Parallel()
	_, err := grainnats.Embed("")
	wantError(t, err, "no folder")

	dir := t.TempDir()
	obstacle := filepath.Join(dir, "jetstream")
	check(os.WriteFile(obstacle, nil, 0o600))
	_, err = grainnats.Embed(obstacle)
	wantError(t, err, "mkdir")
	_, err = grainnats.Embed(dir)
	wantError(t, err, "not a directory")

	check(os.Remove(obstacle))
	embed(t, dir) // the failure left no lock behind
}
