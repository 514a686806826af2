//go:build unix

package capture

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// terminalLoan is how long the program keeps the terminal each time it needs it.
const terminalLoan = 200 * time.Millisecond

// shareTerminal lets the process group of pid use the terminal, until done.
//
// Ctrl-C must reach grain and not the program, which would die without its
// evidence. So the program runs in the background, where the kernel stops it
// when it reads the terminal or sets its modes. Grain then lends it the
// foreground for that call. A read that is still waiting when the loan ends
// either goes on, or stops the program again.
func shareTerminal(pid int) (done func()) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil { // there is no terminal
		return func() {}
	}
	changed, quit := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(changed, syscall.SIGCHLD)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			if isStopped(pid) {
				lend(tty, pid, quit)
			}
			select {
			case <-changed:
			case <-quit:
				return
			}
		}
	})
	return func() {
		signal.Stop(changed)
		close(quit)
		wg.Wait()
		_ = tty.Close() // nothing was written
	}
}

func isStopped(pid int) bool {
	status, _ := (&process.Process{Pid: int32(pid)}).Status() // one that has ended has none
	return slices.Contains(status, process.Stop)
}

func lend(tty *os.File, pid int, quit <-chan struct{}) {
	// If grain is in the background too, this stops it, as it would any job that
	// needs the terminal.
	if unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, pid) != nil {
		return
	}
	_ = syscall.Kill(-pid, syscall.SIGCONT) // it fails if the program has ended
	select {
	case <-time.After(terminalLoan):
	case <-quit:
	}
	// To take the foreground back, a process must block SIGTTOU. Go does that only
	// between fork and exec, so a child does it for grain's group.
	back := exec.Command("/bin/sh", "-c", ":")
	back.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Pgid: syscall.Getpgrp(), Ctty: int(tty.Fd())}
	_ = back.Run() // it fails if the terminal has hung up
}
