// Package idioms has a comment on each line that a test asks about, with the answer.
package idioms

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

type desk struct {
	newTickets chan int
	C          chan int
	pace       *time.Ticker
}

func clocks(ctx context.Context, d *desk, out chan int) {
	<-d.newTickets // clock: timer=false ticker=false sends=false
	<-d.C          // clock: timer=false ticker=false sends=false
	<-d.pace.C     // clock: timer=false ticker=true sends=false
	beat, deadline := time.Tick(1), time.NewTimer(1)
	<-beat   // clock: timer=false ticker=true sends=false
	select { // clock: timer=true ticker=false sends=true
	case <-deadline.C:
	case out <- 1:
	}
	select { // clock: timer=true ticker=false sends=false
	case <-time.After(1):
	case n := <-d.C:
		out <- n
	}
}

type TokenBucket struct {
	mu     sync.Mutex
	tokens int
}

func (b *TokenBucket) take() int {
	b.mu.Lock() // lock: b.mu, 0 up, sharded=false
	defer b.mu.Unlock()
	if b.tokens == 0 {
		return 0 // lock: b.mu, 3 up, sharded=false
	}
	return 1
}

func (b *TokenBucket) fill() {
	b.mu.Lock() // hoist: (price) result := price() b.mu.Lock() defer b.mu.Unlock() b.tokens += result
	defer b.mu.Unlock()
	b.tokens += price()
} // lock: b.mu, 3 up, sharded=false

func (b *TokenBucket) show() {
	b.mu.Lock() // hoist: (fmt.Println)
	n := b.tokens
	fmt.Println(n)
	defer func() {
		b.mu.Unlock() // lock: b.mu, 4 up, sharded=false
	}()
}

func (b *TokenBucket) release() {
	b.mu.Unlock() // lock: none
}

func price() int { return 1 }

type part struct{ sync.RWMutex }

type table struct {
	parts [16]*part
	locks []sync.Mutex
	all   sync.Mutex
}

func (p *part) get() {
	p.RLock()
	p.RUnlock() // lock: p, 1 up, sharded=true
}

func (t *table) set(i int) {
	mu := &t.locks[i]
	mu.Lock()    // lock: mu, 0 up, sharded=true
	t.all.Lock() // lock: t.all, 0 up, sharded=false
	mu.Unlock()  // lock: mu, 2 up, sharded=true
}

type page struct {
	Next  string
	Items []string
}

type client struct {
	cursor string
	total  int
}

func (c *client) get(string) (page, error) { return page{}, nil }
func (c *client) more() bool               { return true }
func (c *client) next() string             { return "" }
func decode(page, *page)                   {}

func loops(c, rows *client, ids []string) (all []string, err error) {
	for cursor := "/"; cursor != ""; {
		p, _ := c.get(cursor) // loop: needs cursor
		cursor = p.Next
	}
	for range 100 {
		url := "/list?after=" + c.cursor
		p, _ := c.get(url) // loop: needs c.cursor
		c.cursor = p.Next
	}
	var last page
	for range 100 {
		p, _ := c.get(last.Next) // loop: needs last
		decode(p, &last)
	}
	for queue := ids; len(queue) > 0; {
		p, _ := c.get(queue[0]) // loop: needs queue
		queue = append(queue[1:], p.Items...)
	}
	for n := 1; ; n++ {
		if p, _ := c.get(fmt.Sprint(n)); len(p.Items) == 0 { // loop: unknown
			break
		}
	}
	for c.more() {
		c.get("") // loop: unknown
	}
	for rows.more() {
		c.get(rows.next()) // loop: independent
	}
	var p page
	for i, id := range ids {
		fmt.Println(len(all))
		if p, err = c.get(id); err != nil { // loop: independent
			return nil, err
		}
		all = append(all, p.Items...)
		c.total += len(p.Items)
		ids[i] = p.Next
	}
	for i := 0; i < len(ids); i++ {
		for {
			if _, err = c.get(ids[i]); err == nil { // loop: independent
				break
			}
		}
	}
	return all, nil
}

func (c *client) turn(id string) {
	p, _ := c.get(c.cursor) // remembers: c.cursor
	c.cursor = p.Next
	q, _ := c.get(id) // remembers: nothing
	id, c.total = q.Next, len(q.Items)
}

func spins(ctx context.Context, jobs, more chan int, done *atomic.Bool, mu *sync.Mutex, ready *bool) {
	for ctx.Err() == nil {
		select { // spin: default
		case <-jobs:
		default:
			runtime.Gosched()
		}
	}
	for !done.Load() { // spin: busy !done.Load()
	}
	for {
		mu.Lock() // spin: busy ok
		ok := *ready
		mu.Unlock()
		if ok {
			break
		}
	}
	for !done.Load() { // spin: none
		price()
	}
	for end := time.Now().Add(time.Second); time.Now().Before(end); { // spin: none
	}
	for !done.CompareAndSwap(false, true) { // spin: busy !done.CompareAndSwap(false, true)
	}
	for !done.CompareAndSwap(done.Load(), !done.Load()) { // spin: none
	}
	for text, i := "abc", 0; i < len(text) && text[i] == 'a'; { // spin: none
		i++
	}
	for i := 0; i < 1e9; i++ { // spin: none
	}
	for !done.Load() {
		select { // spin: closed jobs
		case _, ok := <-jobs:
			if !ok {
				break
			}
		case _, ok := <-more:
			if !ok {
				more = nil
			}
		}
	}
	for {
		n, ok := <-jobs // spin: none
		if !ok {
			break
		}
		fmt.Println(n)
	}
	for {
		select { // spin: none
		case <-ctx.Done():
			return
		default:
			price()
		}
	}
}

func spawns(ids []string, size int) {
	var wg sync.WaitGroup
	for _, id := range ids {
		wg.Add(1)
		go func(key string) { // plain: for _, id := range ids { key := id fmt.Println(key) }
			defer wg.Done()
			fmt.Println(key)
		}(id)
	}
	for _, id := range ids {
		go fmt.Println(id) // bounded: slots := make(chan struct{}, 8) for _, id := range ids { slots <- struct{}{} go func() { defer func() { <-slots }() fmt.Println(id) }() }
	}
	for i := 0; i < size; i++ {
		go price() // workers: size: for i := 0; i < 8; i++ { go price() }
	}
}
