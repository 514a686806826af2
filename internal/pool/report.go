package pool

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
)

// The function failed gets no context, so when it calls back in, only its
// goroutine can tell it from any other caller.
var (
	reporters    sync.Map     // *reporter by goroutine
	insideFailed atomic.Int64 // how many of them are, which is mostly none
)

// A reporter is a goroutine that has called a pool's failed. Only it uses its fields.
type reporter struct {
	goroutine string
	pool      reportingPool
	inside    bool // it is in that call now
}

// reportingPool is a Pool of any type of item.
type reportingPool interface {
	blockReport(delta int)
	waitsFor() *node
}

// reports is what a pool knows of its calls of failed, under its mutex.
type reports struct {
	running int
	blocked int // in some pool's Submit
	node    node
}

// goroutine returns a name for the calling goroutine. It takes a few microseconds.
func goroutine() string {
	var header [40]byte
	name, _, _ := bytes.Cut(header[:runtime.Stack(header[:], false)], []byte(" ["))
	return string(name)
}

// reporting returns the calling goroutine's reporter if it is inside a failed, and otherwise nil.
func reporting() *reporter {
	if insideFailed.Load() == 0 {
		return nil
	}
	found, _ := reporters.Load(goroutine())
	if r, ok := found.(*reporter); ok && r.inside {
		return r
	}
	return nil
}

func (p *Pool[T]) isReporting() bool {
	r := reporting()
	return r != nil && r.pool == reportingPool(p)
}

func (me *worker[T]) report(item T, err error) {
	if me.reporter == nil {
		me.reporter = &reporter{goroutine: goroutine(), pool: me.Pool}
		reporters.Store(me.reporter.goroutine, me.reporter)
	}
	me.countReport(1)
	defer me.countReport(-1)
	me.failed(item, err)
}

func (me *worker[T]) countReport(delta int) {
	me.reporter.inside = delta > 0
	insideFailed.Add(int64(delta))
	me.group.Lock()
	defer me.group.Unlock()
	me.reports.running += delta
	me.wakeIdlers(false)
}

func (r *reporter) leave() {
	if r != nil {
		reporters.Delete(r.goroutine)
	}
}

func (p *Pool[T]) waitsFor() *node { return &p.reports.node }

func (p *Pool[T]) blockReport(delta int) {
	p.group.Lock()
	defer p.group.Unlock()
	p.reports.blocked += delta
	p.checkDeadlock()
}

func (p *Pool[T]) checkDeadlock() {
	if p.reports.blocked > 0 {
		p.reports.node.update(p.group.Active(), p.canStart())
	}
}
