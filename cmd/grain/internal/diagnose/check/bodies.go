package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// bodies reports the connections that wait for the body of a response to be closed.
func (j *judge) bodies() {
	readers := j.nodes(func(n *waitfor.Node) bool {
		return n.Op == stack.Select && strings.HasPrefix(n.Top().Function, "net/http.(*persistConn).readLoop")
	})
	open := total(readers) - total(j.nodes(func(n *waitfor.Node) bool {
		return n.Code.Has(source.Body) != nil || n.In("net/http.(*bodyEOFSignal).") || n.In("net/http.(*persistConn).roundTrip")
	}))
	proven := slices.ContainsFunc(readers, func(n *waitfor.Node) bool { return n.Leaked })
	if len(readers) == 0 || open <= 0 && !proven {
		return
	}
	lapses := j.made(j.Source.Lapses(source.Body), readers)
	writers := j.nodes(func(n *waitfor.Node) bool {
		return strings.HasPrefix(n.Top().Function, "net/http.(*persistConn).writeLoop")
	})
	for _, n := range writers { // each reader has one, and so does each idle connection
		j.explained[n] = true
	}
	if len(lapses) == 0 && (!proven || j.ending() && !readers[0].Piled) && j.Source.Lacks() == "" {
		for _, n := range readers { // open streams
			j.explained[n] = true
		}
		return
	}
	f := Finding{Kind: kindLeak, Place: j.place(readers[0])}
	n := total(readers)
	f.say("%s %s for the body of a response to be closed. Each keeps a socket and two goroutines.", count(n), agree(n, "connection is waiting", "connections are waiting"))
	for i, l := range lapses {
		if i == 0 {
			f.Place = l.At
		} else {
			f.cite(l.At, "The body of this response is not always closed either.")
		}
		f.lapse(l)
		f.advise(remedy(l), "Close the body on every path, whatever the status.")
	}
	f.advise("defer resp.Body.Close()", "Close the body on every path, unless these are streams that are still being read.")
	if len(lapses) == 0 && (!proven || j.ending() && !readers[0].Piled) {
		f.Doubt = watchGrowth
	} else if n == 1 && !readers[0].Stalled {
		f.Doubt = leftAtTheEnd
	}
	if len(lapses) == 0 && !proven && n < waitfor.Crowd {
		return
	}
	if f.Line == 0 {
		f.Place = readers[0].Top()
	}
	j.add(f, readers...)
}

// made puts first the lapses that the trace saw make the goroutines, and drops the
// others if there are such.
func (j *judge) made(lapses []source.Lapse, nodes []*waitfor.Node) []source.Lapse {
	var lines []stack.Place
	for _, n := range nodes {
		for _, m := range n.Members {
			if s := j.survivor(m.ID); s.Created != nil {
				lines = append(lines, s.Created.Frames...)
			}
		}
		lines = append(lines, j.place(n))
	}
	lines = slices.Collect(maps.Keys(setOf(lines)))
	seen := slices.DeleteFunc(slices.Clone(lapses), func(l source.Lapse) bool {
		return !slices.ContainsFunc(lines, func(at stack.Place) bool { return at.Line == l.At.Line && j.same(at, l.At) })
	})
	if len(seen) > 0 {
		return seen
	}
	return lapses
}

func setOf[T comparable](items []T) map[T]bool {
	set := map[T]bool{}
	for _, item := range items {
		set[item] = true
	}
	return set
}

func (j *judge) survivor(id int64) activity.Survivor {
	if j.Activity == nil {
		return activity.Survivor{}
	}
	return j.Activity.Survivors[id]
}

func (j *judge) nodes(keep func(*waitfor.Node) bool) []*waitfor.Node {
	return slices.DeleteFunc(slices.Clone(j.graph.Nodes), func(n *waitfor.Node) bool { return !keep(n) })
}
