package sizing

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// Threads implements Process, on Linux. The whole machine's count, in /proc/loadavg,
// is quick to read and often low enough to settle it. Sandboxes leave that at 0.
func (r Runtime) Threads(most int) (runnable int, known bool) {
	text, _ := os.ReadFile("/proc/loadavg")
	before, _, _ := strings.Cut(string(text), "/")
	machine, _ := strconv.Atoi(before[strings.LastIndexByte(before, ' ')+1:])
	if machine > r.Procs() {
		if own, ok := runnableUnder("self", most+1); ok {
			return own - 1, true
		}
	}
	return machine - 1, machine > 0
}

// runnableUnder reports false if the kernel does not list a process's children.
func runnableUnder(pid string, most int) (runnable int, ok bool) {
	dir := "/proc/" + pid + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		if runnable >= most {
			break
		}
		// The state follows the name, which may hold anything.
		stat, _ := os.ReadFile(dir + thread.Name() + "/stat")
		if bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" R")) {
			runnable++
		}
		children, err := os.ReadFile(dir + thread.Name() + "/children")
		ok = ok || err == nil
		for child := range strings.FieldsSeq(string(children)) {
			n, _ := runnableUnder(child, most-runnable)
			runnable += n
		}
	}
	return runnable, ok
}
