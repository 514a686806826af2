package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// Who names some goroutines: "the main goroutine", "TestImport" or "8 goroutines".
func Who(n *waitfor.Node) string {
	switch {
	case n.Count > 1:
		return goroutines(n.Count)
	case n.Main():
		return "the main goroutine"
	case n.Test():
		_, name, _ := strings.Cut(stack.ShortName(n.Stack.Outer.Function), ".")
		name, _, _ = strings.Cut(name, ".")
		return name
	}
	return "a goroutine"
}

func goroutines(n int) string {
	if n == 1 {
		return "1 goroutine"
	}
	return count(n) + " goroutines"
}

// Doing says what goroutines are at, to follow "is" or "are".
func Doing(n *waitfor.Node) string {
	w := n.Wait()
	switch {
	case n.Lock != nil && n.Lock.Once:
		return "waiting in " + n.Lock.Name + ".Do"
	case n.Lock != nil && n.Lock.Read:
		return "waiting to read-lock " + lockName(n)
	case n.Lock != nil:
		return "waiting to lock " + lockName(n)
	case n.AwaitsTests():
		return "waiting for a test"
	case w == nil && n.Stack.Call.Inside != "":
		return "waiting in " + stack.ShortName(n.Stack.Call.Inside)
	case w == nil && n.Stack.Inner == nil && n.Op != stack.Other:
		return "waiting in " + stack.ShortName(n.Top().Function)
	case w == nil && n.In("sync.(*RWMutex).RLock"):
		return "waiting for a read lock"
	case w == nil || len(w.Cases) == 0:
		return [stack.NumOps]string{
			stack.Other: "running", stack.Send: "blocked sending", stack.Receive: "blocked receiving", stack.Select: "blocked in a select",
			stack.Forever: "blocked on a nil channel or an empty select", stack.Lock: "waiting for a lock", stack.Cond: "waiting on a sync.Cond",
			stack.WaitGroup: "waiting for a WaitGroup", stack.Sleep: "asleep", stack.Network: "waiting for the network", stack.File: "waiting for a file",
		}[n.Op]
	case len(w.Cases) > 1:
		var names []string
		for _, c := range w.Cases {
			names = append(names, c.Name)
		}
		return "blocked in a select on " + list(names, "and")
	}
	return map[source.Verb]string{
		source.Sends: "blocked sending on ", source.Receives: "blocked receiving from ", source.Joins: "waiting for ",
		source.Listens: "waiting for a signal on ", source.Locks: "waiting to lock ",
	}[w.Cases[0].Verb] + w.Cases[0].Name
}

func lockName(n *waitfor.Node) string {
	_, name := n.Code.Locker()
	return name
}

// state says what goroutines are at: "8 goroutines are blocked sending on results".
func state(n *waitfor.Node) string { return Who(n) + agree(n.Count, " is ", " are ") + Doing(n) }

// stateOf does that for several nodes that are at the same.
func stateOf(nodes []*waitfor.Node) string {
	if total := total(nodes); len(nodes) > 1 {
		return goroutines(total) + " are " + Doing(nodes[0])
	}
	return state(nodes[0])
}

func total(nodes []*waitfor.Node) (count int) {
	for _, n := range nodes {
		count += n.Count
	}
	return count
}

func agree(count int, one, several string) string {
	if count == 1 {
		return one
	}
	return several
}

// capital starts a sentence that does not start with a name from the program.
func capital(s string) string {
	if s == "" {
		return ""
	}
	return string(unicode.ToUpper(rune(s[0]))) + s[1:]
}

// list joins a few words, and counts the rest.
func list[T any](items []T, and string) string {
	const most = 4
	var words []string
	for _, item := range items {
		if word := fmt.Sprint(item); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	if len(words) > most {
		words = append(words[:most-1], fmt.Sprintf("%d more", len(words)-most+1))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + and + " " + words[len(words)-1]
}

// function returns the name of a place's function, without its package.
func function(at stack.Place) string {
	short := stack.ShortName(at.Function)
	_, name, _ := strings.Cut(short, ".")
	if outer, _, closure := strings.Cut(name, ".func"); closure {
		return "a function in " + outer
	}
	return cmp.Or(name, short)
}

// waited says for how long goroutines have been blocked, if that is known and long.
func waited(n *waitfor.Node) string {
	switch {
	case n.Waited >= 2*time.Minute:
		return fmt.Sprintf(", for up to %d minutes", n.Waited/time.Minute)
	case n.Waited >= waitfor.AWhile:
		return agree(n.Count, ", for ", ", for up to ") + span(n.Waited)
	}
	return ""
}

// stuckShare returns what n goroutines take, as a share of that and the heap.
func stuckShare(a *activity.Activity, n int) float64 {
	return memoryShare(cmp.Or(a, new(activity.Activity)), n)
}

// say adds a sentence to the summary, unless that has it.
func (f *Finding) say(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !strings.Contains(f.Summary, sentence) {
		f.Summary = strings.TrimSpace(f.Summary + " " + sentence)
	}
}

// cite adds a related line.
func (f *Finding) cite(at stack.Place, format string, args ...any) {
	f.Related = append(f.Related, Related{at, fmt.Sprintf(format, args...)})
}

// advise sets the advice, unless a nearer cause has.
func (f *Finding) advise(code, format string, args ...any) {
	if f.Advice == "" {
		f.Advice, f.Code = fmt.Sprintf(format, args...), code
	}
}

// offer sets the fix, if there is one and the finding has none yet.
func (f *Finding) offer(fix *source.Fix) {
	if fix == nil || len(fix.Edits) == 0 || f.Fix != nil {
		return
	}
	f.Fix = &Fix{Message: fix.Message}
	for _, e := range fix.Edits {
		f.Fix.Edits = append(f.Fix.Edits, Edit(e))
	}
}

// lapse tells of a path that leaves something undone.
func (f *Finding) lapse(l source.Lapse) {
	if len(l.Exits) == 0 {
		f.say("No %s follows the call at %s.", l.Missing, l.At)
	} else {
		f.say("At %s, %s leaves without %s.", list(l.Exits, "and"), function(l.At), l.Missing)
	}
	for _, exit := range l.Exits {
		f.cite(exit, "This path leaves without %s.", l.Missing)
	}
	f.offer(l.Fix)
}

// remedy returns the code that makes up for a lapse.
func remedy(l source.Lapse) string {
	switch {
	case l.Fix != nil:
		return l.Fix.Code
	case strings.HasSuffix(l.Missing, ")") && !strings.ContainsAny(l.Missing, "<… "):
		return "defer " + l.Missing
	}
	return ""
}
