package idiom

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// An exchange is a send or a receive.
type exchange struct {
	channel ast.Expr
	sends   bool
}

// exchanges returns what the line may block on: the cases of its select, or else
// its own sends and receives.
func (l *Line) exchanges() (found []exchange) {
	if l == nil {
		return nil
	}
	nodes := l.nodes
	if s, ok := first[*ast.SelectStmt](nodes); ok {
		nodes = nil
		for _, clause := range s.Body.List {
			nodes = slices.AppendSeq(nodes, all[ast.Node](clause.(*ast.CommClause).Comm))
		}
	}
	for _, node := range nodes {
		switch n := node.(type) {
		case *ast.SendStmt:
			found = append(found, exchange{n.Chan, true})
		case *ast.UnaryExpr:
			if n.Op == token.ARROW {
				found = append(found, exchange{n.X, false})
			}
		case *ast.RangeStmt:
			if l.channelType(n.X) != nil {
				found = append(found, exchange{n.X, false})
			}
		}
	}
	return found
}

func (l *Line) channelType(e ast.Expr) *types.Chan {
	t := l.info.TypeOf(e)
	if t == nil {
		return nil
	}
	channel, _ := t.Underlying().(*types.Chan)
	return channel
}

// Sends reports whether the line can send. A trace does not say which way the
// items of a select go.
func (l *Line) Sends() bool {
	return slices.ContainsFunc(l.exchanges(), func(x exchange) bool { return x.sends })
}

// Clocks reports whether the line waits for a timer, which fires once, or for a
// ticker. A trace does not tell them apart.
func (l *Line) Clocks() (timer, ticker bool) {
	for _, x := range l.exchanges() {
		for _, e := range []ast.Expr{x.channel, l.origin(x.channel)} {
			from := ""
			switch e := ast.Unparen(e).(type) {
			case *ast.CallExpr:
				from = l.callee(e)
			case *ast.SelectorExpr:
				if t := l.info.TypeOf(e.X); t != nil {
					from = t.String()
				}
			}
			timer = timer || from == "time.After" || from == "*time.Timer"
			ticker = ticker || from == "time.Tick" || from == "*time.Ticker"
		}
	}
	return timer, ticker
}

// A Channel is one that a line uses.
type Channel struct {
	Name, Item string // as the source has them; Item is a type
	Buffered   bool
	line       *Line
}

// Channel returns the channel that carries the line's items or slots: the one
// that it sends on, or else the only one that is not a timer's or a context's.
func (l *Line) Channel() (_ Channel, ok bool) {
	found := slices.DeleteFunc(l.exchanges(), func(x exchange) bool {
		t := l.channelType(x.channel)
		return t == nil || t.Elem().String() == "time.Time" || is[*ast.CallExpr](x.channel) || !x.sends && l.Sends()
	})
	if len(found) > 1 { // such as a channel to quit by
		found = slices.DeleteFunc(found, func(x exchange) bool { return l.channelType(x.channel).Elem().String() == "struct{}" })
	}
	if len(found) != 1 {
		return Channel{}, false
	}
	e := found[0].channel
	made, _ := l.origin(e).(*ast.CallExpr)
	return Channel{l.text(e), l.typeText(l.channelType(e).Elem()), made != nil && l.callee(made) == "make" && len(made.Args) > 1, l}, true
}

// WithRoom returns the code that makes the channel with a buffer.
func (c Channel) WithRoom(n int) string {
	return code(fmt.Sprintf("%s = make(chan %s, %d) // where it is made", c.Name, c.Item, n))
}

// InBatches returns the code that makes the channel carry n items at a time.
func (c Channel) InBatches(n int) string {
	return code(fmt.Sprintf("%s = make(chan []%s, 4) // and send up to %d at a time", c.Name, c.Item, n))
}

// Ranges reports whether the line ranges over a channel, as a worker does over its jobs.
func (l *Line) Ranges() bool {
	return len(l.exchanges()) > 0 && slices.ContainsFunc(l.nodes, is[*ast.RangeStmt])
}
