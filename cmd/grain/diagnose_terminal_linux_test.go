package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// onTerminal runs a script in a shell with job control, on a terminal of its own.
// It returns the keyboard, and a function that waits for a line.
func onTerminal(t *testing.T, dir, script string) (keys *os.File, await func(line string)) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip("no terminal can be made: ", err)
	}
	keys = os.NewFile(uintptr(fd), "terminal")
	number, _ := unix.IoctlGetInt(fd, unix.TIOCGPTN) // the open below fails if these have
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	shell := exec.CommandContext(t.Context(), "sh", "-mc", script)
	shell.Dir, shell.Stdin, shell.Stdout, shell.Stderr = dir, tty, tty, tty
	shell.Env, shell.SysProcAttr = append(shell.Environ(), "GOWORK=off"), &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = shell.Wait(), keys.Close() }) // it has been killed
	_ = keys.SetReadDeadline(time.Now().Add(2 * time.Minute))
	lines := bufio.NewScanner(keys)
	return keys, func(want string) {
		t.Helper()
		for lines.Scan() {
			if t.Log(lines.Text()); strings.Contains(lines.Text(), want) {
				return
			}
		}
		t.Fatalf("no %q: %v", want, lines.Err())
	}
}

func TestDiagnoseOnATerminal(t *testing.T) {
	dir := moduleOf(t, "main.go", `package main

import ("fmt"; "os"; "time")

func main() {
	if len(os.Args) > 1 {
		tty, _ := os.Open("/dev/tty")
		var name string
		fmt.Println("Name?")
		fmt.Fscanln(tty, &name)
		fmt.Println("Hello,", name)
	}
	time.Sleep(100 * time.Millisecond)
}
`)
	keys, await := onTerminal(t, dir, `grain diagnose . -- ask; grain diagnose . >log 2>&1 & wait $!; echo "the job ended with $?."`)
	await("Name?")
	fmt.Fprintln(keys, "Ada")
	await("Hello, Ada")
	await("the job ended with 0.")
}
