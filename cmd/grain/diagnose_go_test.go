package main

import (
	"path/filepath"
	"testing"
)

func TestDiagnoseBuildsAsGoRunDoes(t *testing.T) {
	const says = "package main\n\nimport (\"os\"; \"path/filepath\")\n\nvar v string\n\nfunc main() { println(filepath.Base(os.Args[0]), \"has\", v+text) }\n\nconst text = "
	dir := moduleOf(t, "main.go", says+`"disk"`, "other.txt", says+`"overlay"`, "cmd/sync/v2/main.go", says+`"disk"`, "scripts/gen.go", says+`"disk"`,
		"overlay.json", `{"Replace": {"main.go": "other.txt"}}`)
	for _, test := range []struct{ flags, subject, want string }{
		{"-cover", ".", "tool has disk"},
		{"-overlay=" + filepath.Join(dir, "overlay.json"), ".", "tool has overlay"},
		{"-ldflags=./cmd/...=-X=main.v=linked-", ".", "tool has disk"},
		{"-ldflags=./cmd/...=-X=main.v=linked-", "./cmd/sync/v2", "sync has linked-disk"},
		{"", "scripts/gen.go", "gen has disk"},
	} {
		r := diagnoseIn(t, dir, test.subject)
		r.Env = append(r.Env, "GOFLAGS="+test.flags)
		r.exits(0, test.want)
	}
}

func TestDiagnoseEndsOnlyAProgramThatCannotEnd(t *testing.T) {
	dir := moduleOf(t, "main.go", `package main

import ("os"; "time")

func main() {
	done := make(chan bool)
	if len(os.Args) > 1 {
		time.AfterFunc(2*time.Second, func() { close(done) })
	}
	<-done
}
`)
	diagnoseIn(t, dir, ".", "--check").exits(exitGate).printedThat(`"deadlocked": true`)
	diagnoseIn(t, dir, ".", "--check", "--", "timer").exits(0)
}

func TestDiagnoseEndsATestThatCannotEnd(t *testing.T) {
	dir := moduleOf(t, "a_test.go", `package tool

import ("testing"; "time")

func TestStuck(t *testing.T) {
	go func() { for range time.Tick(time.Second) {} }()
	<-make(chan bool)
}
`)
	diagnoseIn(t, dir, "./...", "--check").exits(exitGate, "deadlocked")
}

func TestDiagnoseATickerInABubble(t *testing.T) {
	dir := moduleOf(t, "a_test.go", `package tool

import ("testing"; "testing/synctest"; "time")

func TestAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		minutes := make(chan time.Time)
		go func() {
			defer close(minutes)
			ticker := time.NewTicker(time.Minute)
			for range 7 * 24 * 60 {
				minutes <- <-ticker.C
			}
		}()
		for range minutes {
		}
	})
}
`)
	diagnoseIn(t, dir, ".", "--run", "AWeek").exits(0).printedThat(`"findings": []`, `"suspects": []`)
}

func TestDiagnoseLetsAFinalizerEndAGoroutine(t *testing.T) {
	dir := moduleOf(t, "a_test.go", `package tool

import ("runtime"; "testing")

func TestCaches(t *testing.T) {
	for range 30 {
		stop := make(chan bool)
		go func() { <-stop }()
		runtime.AddCleanup(new([64]byte), func(stop chan bool) { close(stop) }, stop)
	}
}
`)
	diagnoseIn(t, dir, ".", "--run", "Caches").exits(0).printedThat(`"findings": []`, `"suspects": []`)
}
