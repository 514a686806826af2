package sizing

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
)

func TestRuntimeReadsTheHeapAndItsLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	kept, before := make([]byte, 32*mib), Runtime{}.Collections()
	runtime.GC()
	if objects, live := (Runtime{}).Heap(); min(objects, live) < uint64(len(kept)) {
		t.Errorf("%d bytes of objects and %d live, with a slice of %d", objects, live, len(kept))
	}
	runtime.KeepAlive(kept)
	if limit, cycles := (Runtime{}).MemoryLimit(), (Runtime{}).Collections(); limit != 1<<30 || cycles == before {
		t.Errorf("a limit of %d, and %d collections after %d", limit, cycles, before)
	}
}

func TestThreadsOfDescendantsAreCounted(t *testing.T) {
	pid := strconv.Itoa(os.Getpid())
	if _, err := os.Stat("/proc/" + pid + "/task/" + pid + "/children"); err != nil {
		t.Skip("the system does not list a process's children")
	}
	// The subshell computes until its parent has gone, and that waits for the end of its input.
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `(echo; while kill -0 $$ 2>/dev/null; do :; done) & read line`)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, err := out.Read(make([]byte, 1))
	runnable, ok := runnableUnder(strconv.Itoa(cmd.Process.Pid), 10)
	if err != nil || !ok || runnable < 1 || runnable > 2 { // the parent may have yet to block
		t.Errorf("%d runnable threads under a shell whose child computes (%t, %v)", runnable, ok, err)
	}
	_ = in.Close()
	_ = cmd.Wait() // read fails at the end of its input
}
