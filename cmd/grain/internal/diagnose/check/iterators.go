package check

import (
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// iterators reports those of iter.Pull that nobody has stopped. Go's leak profile does not show them.
func (j *judge) iterators() {
	pulled := j.nodes((*waitfor.Node).Pulled)
	left := total(pulled) - total(j.nodes(func(n *waitfor.Node) bool { return n.Code.Has(source.Iterator) != nil }))
	if left <= 0 {
		return
	}
	lapses := j.made(j.Source.Lapses(source.Iterator), pulled)
	if len(lapses) == 0 {
		return
	}
	f := Finding{Kind: kindLeak, Place: lapses[0].At}
	f.say("%s of iter.Pull %s not been stopped. Each keeps a goroutine.", count(left)+agree(left, " iterator", " iterators"), agree(left, "has", "have"))
	for _, l := range lapses {
		f.lapse(l)
	}
	f.advise("defer stop()", "Keep the stop function, and call it on every path.")
	if left == 1 { // the program may keep next for as long as it runs
		f.Doubt = leftAtTheEnd
	}
	j.add(f, pulled...)
}
