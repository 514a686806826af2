package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/internal/workload"
)

const (
	// childVariable holds the request of a process that this command started.
	childVariable = "GRAIN_BENCH_CHILD"
	childTimeout  = 2 * time.Minute
)

// A request tells a child what to do: take one sample, or keep the cores busy.
type request struct {
	Row, Contender string
	Quick          bool
	HogCores       bool
}

func childCommand(ctx context.Context, req request) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"="+string(encoded))
	cmd.Stderr = os.Stderr
	return cmd, nil
}

func measureInChild(req request) (sample, error) {
	ctx, cancel := context.WithTimeout(context.Background(), childTimeout)
	defer cancel()
	cmd, err := childCommand(ctx, req)
	if err != nil {
		return nil, err
	}
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("child process: %w\n%s", errors.Join(err, ctx.Err()), out)
	}
	// A decoder stops after the sample; package testing may have added "PASS".
	var s sample
	err = json.NewDecoder(bytes.NewReader(out)).Decode(&s)
	return s, err
}

// besideHog runs measure while another process keeps every core busy.
func besideHog(measure func() (sample, error)) (s sample, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), childTimeout)
	defer cancel()
	cmd, err := childCommand(ctx, request{HogCores: true})
	if err != nil {
		return nil, err
	}
	// The hog runs until its input closes, so it cannot outlive this process.
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, input.Close(), cmd.Wait()) }()
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("waiting for the process that uses the cores: %w", err)
	}
	return measure()
}

// serveIfChild does not return in a child process.
func serveIfChild() {
	encoded := os.Getenv(childVariable)
	if encoded == "" {
		return
	}
	if err := serve(encoded); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(encoded string) error {
	var req request
	if err := json.Unmarshal([]byte(encoded), &req); err != nil {
		return fmt.Errorf("%s: %w", childVariable, err)
	}
	if req.HogCores {
		return hogCores()
	}
	c := req.contender()
	if c == nil {
		return fmt.Errorf("no contender %q in row %q", req.Contender, req.Row)
	}
	answer := func() error {
		s, err := c.measure()
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(s)
	}
	if c.simulated {
		exitAfterBubble(answer)
	}
	return answer()
}

func (req request) contender() *contender {
	for _, s := range catalog(sizes{quick: req.Quick}) {
		for _, r := range s.rows {
			if s.path(r) == req.Row {
				return r.find(req.Contender)
			}
		}
	}
	return nil
}

// exitAfterBubble runs f in simulated time. A bubble needs a *testing.T, which
// outside go test only testing.Main gives, and that ends the process.
func exitAfterBubble(f func() error) {
	bubble := func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			if err := f(); err != nil {
				t.Fatal(err)
			}
		})
	}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "Simulation", F: bubble}}, nil, nil)
}

func hogCores() error {
	spin := workload.Spin(1 << 16)
	for range procs() {
		go func() {
			for {
				spin(0)
			}
		}()
	}
	fmt.Println("started")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
