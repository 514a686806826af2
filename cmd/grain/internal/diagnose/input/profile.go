package input

import (
	"fmt"
	"io"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// maxProfile is the limit for a profile with debug=0, which is held whole, in bytes.
const maxProfile = 256 << 20

// isProfile reports whether head starts the protocol buffer of a profile: with
// its time, as Go writes it, or with the type of its samples, as pprof does.
func isProfile(head []byte) bool {
	if len(head) < 10 {
		return false
	}
	const timeField, sampleTypeField, periodTypeField, typeField = 0x48, 0x0a, 0x5a, 0x08
	if head[0] == timeField { // nine bytes of a varint
		return !slices.ContainsFunc(head[1:9], func(c byte) bool { return c < 0x80 }) && head[9] < 0x80
	}
	return (head[0] == sampleTypeField || head[0] == periodTypeField) && head[1] < 8 && head[2] == typeField
}

// readProfile reads a goroutine profile with debug=0.
func readProfile(r io.Reader, name string) ([]*snapshot.Snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxProfile+1))
	if len(data) > maxProfile {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit for a profile", name, maxProfile>>20)
	}
	var p *profile.Profile
	if err == nil {
		p, err = profile.ParseData(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is a pprof profile that is cut short or damaged: %w", name, err)
	}
	kind := "pprof"
	if n := len(p.SampleType); n > 0 {
		kind = p.SampleType[n-1].Type
	}
	if kind != "goroutine" && kind != "goroutineleak" && kind != "goroutines" {
		known := map[string]string{"cpu": "CPU", "inuse_space": "heap", "delay": "mutex or block", "threadcreate": "thread"}
		if kind = known[kind]; kind == "" {
			kind = "pprof"
		}
		return nil, fmt.Errorf("%s is a %s profile, which %w. %s", name, kind, ErrNoGoroutines, howToDump)
	}

	leaks := kind == "goroutineleak"
	dump := &snapshot.Snapshot{Profile: true, Partial: leaks}
	buckets := map[string]*snapshot.Bucket{} // samples with different labels have the same stack
	for _, sample := range p.Sample {
		var frames []stack.Place
		for _, location := range sample.Location {
			for _, line := range location.Line {
				if f := line.Function; f != nil {
					frames = append(frames, stack.Place{File: f.Filename, Line: int(line.Line), Function: f.Name})
				}
			}
		}
		key := fmt.Sprintf("%#v", frames)
		if buckets[key] == nil {
			buckets[key] = &snapshot.Bucket{Stack: &stack.Summary{Frames: frames}, Leaked: leaks}
			dump.Buckets = append(dump.Buckets, buckets[key])
		}
		buckets[key].Count += int(min(max(sample.Value[len(sample.Value)-1], 0), 1<<30))
	}
	dump.Finish()
	return []*snapshot.Snapshot{dump}, nil
}
