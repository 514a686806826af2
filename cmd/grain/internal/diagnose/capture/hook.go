package capture

import (
	"bytes"
	_ "embed"
	"go/version"
	"text/template"
	"time"
)

// The hook reaches into the runtime, so what it may do depends on the toolchain.
const (
	oldestToolchain = "go1.23" // the first with exit hooks that a package can add to
	leakToolchain   = "go1.26" // the first that finds leaked goroutines
	newestToolchain = "go1.27" // the last whose runtime is known to have the names that the hook uses
)

// Requests to the hook and its answers are empty files with these names.
const (
	stopRequest      = "stop"
	deadlockRequest  = "find-deadlock"
	leakRequest      = "find-leaks"
	finishedAnswer   = "finished"
	deadlockedAnswer = "deadlocked"
)

// At the exit, goroutines get this long to block or end before the dump. Those of
// a program get less, because they may still change its result.
const (
	programSettles = 20 * time.Millisecond
	testsSettle    = 250 * time.Millisecond
)

//go:embed hook.go.txt
var hookText string

var hookTemplate = template.Must(template.New("hook").Option("missingkey=error").Parse(hookText))

// A hook is the file that makes a program collect its own evidence.
type hook struct {
	tests  bool
	leaks  bool // it can mark leaked goroutines
	timers bool // it can prove that all goroutines are asleep for good
}

// newHook returns the hook for a toolchain. A thread that C has started may wake
// a program whose goroutines all sleep.
func newHook(toolchain string, tests, callsC bool) hook {
	known := version.IsValid(toolchain) && version.Compare(version.Lang(toolchain), newestToolchain) <= 0
	return hook{tests: tests, leaks: known && version.Compare(toolchain, leakToolchain) >= 0, timers: known && !callsC}
}

func (h hook) source(packageName string) ([]byte, error) {
	settle := programSettles
	if h.tests {
		settle = testsSettle
	}
	var text bytes.Buffer
	err := hookTemplate.Execute(&text, map[string]any{
		"Package": packageName, "Tests": h.tests, "Leaks": h.leaks, "Timers": h.timers, "Settle": settle,
		"TraceFile": TraceFile, "DumpFile": DumpFile,
		"Stop": stopRequest, "FindDeadlock": deadlockRequest, "FindLeaks": leakRequest,
		"Finished": finishedAnswer, "Deadlocked": deadlockedAnswer,
	})
	return text.Bytes(), err
}
