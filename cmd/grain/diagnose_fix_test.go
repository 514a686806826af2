package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// keepsTheLock hangs on its second number if its first is too large.
const keepsTheLock = `package main

import (
	"fmt"
	"sync"
)

var mu sync.Mutex

func take(n int) {
	mu.Lock()
	if n > 5 {
		return
	}
	mu.Unlock()
}

func main() {
	var first, second int
	fmt.Scan(&first, &second)
	take(first)
	take(second)
	fmt.Println("took", first, second)
}
`

func fixing(t *testing.T, dir string, args ...string) *diagnoseRun {
	r := diagnoseIn(t, dir, append(args, "--fix")...)
	r.Stdin = strings.NewReader("9 1")
	return r
}

func TestAFixIsTriedOnTheSameInput(t *testing.T) {
	dir := moduleOf(t, "main.go", keepsTheLock)
	before := filesOf(t, dir)
	r := fixing(t, dir, ".").exits(0, "runs twice", "took 9 1").printedThat(`"verified": true`, `"deadlocked": true`)
	if !maps.Equal(before, filesOf(t, dir)) {
		t.Fatal("the module has changed")
	}
	untried := fixing(t, dir, r.out).exits(0).printedThat(`"verified": false`)
	if patch := filesOf(t, untried.out)["fix.patch"]; !strings.HasPrefix(patch, "# untried") {
		t.Errorf("the patch for a file is not marked:\n%s", patch)
	}

	apply := exec.Command("git", "apply", filepath.Join(r.out, "fix.patch"))
	apply.Dir = dir
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	fixing(t, dir, ".", "--check").exits(0, "took 9 1")
}

func TestAFixThatDoesNotHoldIsLeftOut(t *testing.T) {
	for then, want := range map[string]string{
		`panic("later")`:    "the program failed",
		`<-make(chan bool)`: "there is a new finding",
	} {
		dir := moduleOf(t, "main.go", strings.Replace(keepsTheLock, "take(second)", "take(second); "+then, 1))
		r := fixing(t, dir, ".").exits(0).printedThat(`"verified": false`, want)
		if _, err := os.Stat(filepath.Join(r.out, "fix.patch")); err == nil {
			t.Errorf("%s: there is a patch", then)
		}
	}
}

func TestAFixForOneOfSeveralPackages(t *testing.T) {
	r := fixing(t, suiteWith(t, leakyTest), "./...").exits(0, "Running example.com/tool/b with the patch").printedThat(`"verified": true`)
	if strings.Contains(r.stderr.String(), "tool/a with") {
		t.Errorf("a package that the patch does not touch ran again:\n%s", &r.stderr)
	}
}
