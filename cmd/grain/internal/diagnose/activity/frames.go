package activity

import (
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// deepStack is the number of frames from which a stack may have lost its outer
// ones. The tracer takes 128, and then drops a few at both ends.
const deepStack = 120

func mayBeCut(s *stack.Summary) bool { return len(s.Frames) >= deepStack }

// inC reports whether what a trace shows as a system call is a call into C code
// outside the standard library. That may compute for as long as it lasts.
func inC(s *stack.Summary) bool {
	for _, f := range s.Frames[:min(len(s.Frames), 2)] { // the first may be the runtime's
		if strings.Contains(f.Function, "._Cfunc_") || strings.Contains(f.Function, "._C2func_") || strings.HasPrefix(f.Function, "github.com/ebitengine/purego.") {
			pkg := stack.PackageOf(f.Function)
			return pkg != "net" && pkg != "os/user"
		}
	}
	return false
}

// startsBubble reports whether a goroutine that starts in entry is the first of a
// bubble of package synctest.
func startsBubble(from, entry *stack.Summary) bool {
	return strings.HasPrefix(entry.Root, "testing/synctest.") || len(from.Frames) > 0 && stack.PackageOf(from.Frames[0].Function) == "internal/synctest"
}

// dials reports whether a go statement starts to make a connection for an HTTP request.
func dials(from *stack.Summary) bool {
	return from.Has(stack.Preparing) && slices.ContainsFunc(from.Frames, func(f stack.Place) bool { return f.Function == "net/http.(*Transport).queueForDial" })
}
