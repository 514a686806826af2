package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// How much of a dump is shown. The JSON has every bucket.
const (
	maxBuckets = 40
	maxGraphs  = 8
	maxBoxes   = 10
)

// buckets returns those of the last dump, the largest first.
func buckets(run *diagnose.Run) []*waitfor.Node {
	if len(run.Dumps) == 0 {
		return nil
	}
	return run.Graph().Nodes
}

func shownAt(run *diagnose.Run, n *waitfor.Node) stack.Place {
	top := cmp.Or(n.Top(), n.Creator)
	place, _ := run.Source.Local(*cmp.Or(n.Stack.Inner, &top))
	return place
}

func stateOf(n *waitfor.Node) string {
	if n.State == "" && n.Op == stack.Other {
		return "running" // or runnable, which a profile does not tell apart
	}
	return cmp.Or(n.State, n.Op.String())
}

// stuck reports whether a finding has the goroutines in its knot.
func stuck(run *diagnose.Run, n *waitfor.Node) bool {
	return slices.ContainsFunc(run.Result.Findings, func(f check.Finding) bool { return f.Knot != nil && slices.Contains(f.Knot.Nodes(), n) })
}

func bucketSection(run *diagnose.Run) report.Section {
	s := report.Section{Title: "Goroutines in the dump, by their stack", PageOnly: run.Traced()}
	t := report.Table{Columns: []string{"place", "goroutines", "state", "started at"}}
	all, compared := buckets(run), len(run.Dumps) > 1
	if compared {
		t.Columns = append(t.Columns, "change", "unmoved")
	}
	for i, n := range all {
		if i >= maxBuckets && !stuck(run, n) {
			continue
		}
		place, state, creator := shownAt(run, n), stateOf(n), ""
		if n.Minutes > 0 {
			state += fmt.Sprintf(", %d min", n.Minutes)
		}
		if strings.HasPrefix(n.Creator.Function, "sync.") {
			creator = "WaitGroup.Go"
		} else if n.Creator.Line > 0 {
			creator = n.Creator.String()
		}
		row := report.Row{Highlight: stuck(run, n), Cells: []report.Cell{
			report.Text(named(place)), report.Number(float64(n.Count), ""), report.Text(state), report.Text(creator),
		}}
		if compared {
			row.Cells = append(row.Cells, report.Cell{Text: fmt.Sprintf("%+d", n.Change), Numeric: true}, report.Number(float64(n.Unmoved), ""))
		}
		t.Rows = append(t.Rows, row)
	}
	if left := len(all) - len(t.Rows); left > 0 {
		s.Notes = []string{fmt.Sprintf("%s smaller buckets are left out. --json lists them all.", number(left))}
	}
	s.Tables = []report.Table{t}
	return s
}

// named writes a line with the bare name of its function.
func named(p stack.Place) string {
	return p.String() + " " + decoration.ReplaceAllString(stack.ShortName(p.Function), "")
}

// graphs draws who waits for whom, for each finding in which somebody does.
func graphs(d *diagnose.Diagnosis) (all []report.Graph) {
	for _, f := range slices.Concat(d.Findings, d.Suspects) {
		if f.Knot == nil || len(all) == maxGraphs {
			continue
		}
		if g := graph(f); len(g.Arrows) > 0 {
			all = append(all, g)
		}
	}
	return all
}

func graph(f check.Finding) report.Graph {
	k := f.Knot
	g := report.Graph{Title: fmt.Sprintf("%s at %s", f.Kind, f.Place), Caption: "The first box is the root.", Plain: "waits for", Marked: "the cycle"}
	nodes, next := []*waitfor.Node{k.Root}, map[*waitfor.Node]*waitfor.Node{}
	for _, e := range k.Cycle {
		next[nodes[len(nodes)-1]] = e.To
		if e.To != k.Root {
			nodes = append(nodes, e.To)
		}
	}
	for _, n := range k.Nodes() {
		if !slices.Contains(nodes, n) && !n.AwaitsTests() {
			nodes = append(nodes, n)
		}
	}
	if len(nodes) > maxBoxes {
		g.Caption += fmt.Sprintf(" Another %d stacks are left out.", len(nodes)-maxBoxes)
		nodes = nodes[:maxBoxes]
	}
	for i, n := range nodes {
		top := n.Top()
		g.Boxes = append(g.Boxes, report.Box{Heading: check.Who(n) + " at " + named(*cmp.Or(n.Stack.Inner, &top)), Text: check.Doing(n), Marked: next[n] != nil})
		for _, e := range n.For {
			if to := slices.Index(nodes, e.To); to >= 0 && (to != i || next[n] == n) {
				g.Arrows = append(g.Arrows, report.Arrow{From: i, To: to, Marked: next[n] == e.To})
			}
		}
	}
	return g
}
