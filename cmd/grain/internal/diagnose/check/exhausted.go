package check

import (
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

var exhausted = Check{
	Name:  kindExhausted,
	Doc:   "Callers wait for a pool that is too small, or whose slots are never returned.",
	Needs: Stacks,
	Run:   func(e *Evidence) []Finding { return append(e.hangsOf(kindExhausted), findSmallPools(e)...) },
}

// A connectionPool is one of the standard library's. A channel that serves as a
// semaphore is judged as any other channel.
type connectionPool struct {
	name     string
	resource source.Resource
	waits    string   // the function in which callers wait for a slot
	uses     []string // the functions of those that have one, or are opening one
	keeps    []string // the functions of the goroutines that a taken slot has
}

var connectionPools = []connectionPool{
	{"database/sql", source.Database, "database/sql.(*DB).conn", []string{"database/sql.withLock", "database/sql.(*DB).", "database/sql.(*Tx).", "database/sql.(*Rows).", "database/sql.(*Stmt)."},
		[]string{"database/sql.(*Tx).awaitDone", "database/sql.(*Rows).awaitDone"}},
	{"an http.Transport", source.Body, "net/http.(*Transport).getConn", []string{"net/http.(*persistConn).roundTrip", "net/http.(*Transport).dialConn", "net/http.(*bodyEOFSignal)."},
		[]string{"net/http.(*persistConn).readLoop", "net/http.(*persistConn).writeLoop"}},
}

func (j *judge) pools() {
	for _, p := range connectionPools {
		waits := func(n *waitfor.Node) bool { return n.Op == stack.Select && n.Top().Function == p.waits }
		keepers := j.nodes(func(n *waitfor.Node) bool {
			return slices.ContainsFunc(p.keeps, func(name string) bool { return strings.HasPrefix(n.Top().Function, name) })
		})
		waiters := j.nodes(func(n *waitfor.Node) bool { return waits(n) && j.place(n).Line > 0 })
		users := j.nodes(func(n *waitfor.Node) bool {
			inUse := slices.ContainsFunc(p.uses, n.In) && !slices.Contains(keepers, n) && !n.In("database/sql.(*DB).connection")
			return !waits(n) && (inUse || n.Code.Has(p.resource) != nil)
		})
		if len(waiters) > 0 {
			j.emptyPool(p, waiters, users, keepers)
		} else if p.resource == source.Database && total(keepers) > total(users) {
			j.unended(keepers)
		}
	}
}

// emptyPool judges callers that wait for a connection.
func (j *judge) emptyPool(p connectionPool, waiters, users, keepers []*waitfor.Node) {
	root := waiters[0]
	nested := slices.IndexFunc(waiters, func(n *waitfor.Node) bool { return n.Code.Has(p.resource) != nil && !n.Code.Has(p.resource).Again })
	if nested >= 0 {
		root = waiters[nested]
	}
	busy := slices.ContainsFunc(users, func(n *waitfor.Node) bool { return n.Proof == waitfor.Live })
	stalled := slices.ContainsFunc(waiters, func(n *waitfor.Node) bool { return n.Stalled || n.Proof == waitfor.Proven })
	if busy && (j.Activity != nil && !root.Long || total(waiters) < waitfor.Crowd && !root.Long) {
		return // it moves, and the trace shows whether it is too small
	}
	if len(users) > 0 && !busy {
		for _, n := range slices.Concat(waiters, keepers) { // they are behind those
			j.explained[n] = true
		}
		return
	}

	f := Finding{Kind: kindExhausted, Place: j.place(root)}
	n := total(waiters)
	f.say("%s %s for a connection of %s%s.", capital(goroutines(n)), agree(n, "is waiting", "are waiting"), p.name, waited(root))
	var lapses []source.Lapse
	if !busy {
		lapses = j.made(j.Source.Lapses(p.resource), keepers)
	}
	switch {
	case busy:
		f.say("Those that have the connections are still at work.")
		for _, user := range users {
			f.cite(j.place(user), "%s here, with a connection.", capital(state(user)))
		}
		f.advise("", "Hold a connection for less time, or allow the pool more.")
	case nested >= 0:
		hold := root.Code.Has(p.resource)
		f.say("%s had one since %s, and will not give it back before getting a second.", agree(root.Count, "The one at this line has", "Those at this line have"), hold.At)
		f.cite(hold.At, "This takes the first connection.")
		f.advise("", "Use the connection that you have, or give it back before you ask for another.")
	case len(lapses) > 0:
		f.say("No goroutine is using one, so none will come back.")
	default:
		f.say("No goroutine is seen to use one.")
		j.unseen(&f, root)
		f.advise("", "Look for rows, a transaction or a response that is not closed on every path.")
	}
	for _, l := range lapses {
		f.lapse(l)
		if !j.same(l.At, f.Place) {
			f.cite(l.At, "This takes a connection that is not always given back.")
		}
		f.advise(remedy(l), "Give the connection back on every path.")
	}
	for _, other := range waiters {
		if !j.same(j.place(other), f.Place) {
			f.cite(j.place(other), "%s here.", capital(state(other)))
		}
	}
	explained := nested >= 0 || len(lapses) > 0
	if busy || root.Proof < waitfor.Proven && (j.graph.Partial || !explained || j.Activity != nil && !stalled) {
		if f.Doubt = lookAgain; !stalled && !explained && n < waitfor.Crowd/2 {
			return
		}
	}
	j.add(f, waiters...)
	for _, n := range keepers {
		j.explained[n] = true
	}
	for _, k := range j.graph.Knots { // all asleep: those who wait for the waiters
		if slices.Contains(waiters, k.Root) {
			j.found[len(j.found)-1].Knot = k
		}
	}
}

// unended reports transactions and rows that stay open, in a pool that has no limit.
func (j *judge) unended(keepers []*waitfor.Node) {
	lapses := j.made(j.Source.Lapses(source.Database), keepers)
	if len(lapses) == 0 {
		return
	}
	f, n := Finding{Kind: kindLeak, Place: lapses[0].At}, total(keepers)
	f.say("%s %s open, and nobody is using %s. Each keeps a connection and a goroutine.", count(n), agree(n, "transaction or query is", "transactions or queries are"), agree(n, "it", "them"))
	for _, l := range lapses {
		f.lapse(l)
		f.advise(remedy(l), "End it on every path.")
	}
	if !slices.ContainsFunc(keepers, func(n *waitfor.Node) bool { return n.Leaked || n.Stalled || n.Piled }) && n < waitfor.Crowd {
		f.Doubt = watchGrowth
	}
	j.add(f, keepers...)
}
