package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/child"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// Serve is the child's side of a sample: it measures c and writes the answer
// to stdout. The process must then exit, which is also what ends any workers
// that the case has started.
func Serve(c Case, stdout io.Writer) error {
	child.ExitWithParent()
	runtime.GOMAXPROCS(c.Procs)
	if c.CollectorOff {
		debug.SetGCPercent(-1)
		debug.SetMemoryLimit(math.MaxInt64)
	}
	s, err := c.Measure()
	if err != nil {
		return err
	}
	s.Values = slices.DeleteFunc(s.Values, func(v result.Value) bool {
		return math.IsNaN(v.Value) || math.IsInf(v.Value, 0)
	})
	return json.NewEncoder(stdout).Encode(s)
}

// sampleInChild runs this program with args, which make it call Serve.
func sampleInChild(ctx context.Context, args []string, patience time.Duration) (probe.Sample, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd, _, err := child.Self(ctx, args...)
	if err != nil {
		return probe.Sample{}, err
	}
	var stdout bytes.Buffer
	var stderr firstLine
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			return probe.Sample{}, fmt.Errorf("no answer within %v, so its process was ended", patience.Round(time.Second))
		}
		return probe.Sample{}, fmt.Errorf("its process failed (%w)%s", err, stderr.suffix())
	}
	var s probe.Sample
	if err := json.Unmarshal(stdout.Bytes(), &s); err != nil || len(s.Values) == 0 {
		return s, fmt.Errorf("its process gave no figures, but %.80q", stdout.Bytes())
	}
	return s, nil
}

// firstLine keeps the start of a child's complaint. A crash with a million
// goroutines can print gigabytes.
type firstLine struct{ start []byte }

func (f *firstLine) Write(p []byte) (int, error) {
	const keep = 500
	f.start = append(f.start, p[:min(len(p), keep-len(f.start))]...)
	return len(p), nil
}

func (f *firstLine) suffix() string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(f.start)), "\n")
	if line == "" {
		return ""
	}
	return ": " + strings.TrimPrefix(line, "grain: ")
}
