package probe

import "sync/atomic"

// A Peak is the largest value observed. It is safe for concurrent use.
type Peak struct{ highest atomic.Int64 }

// Observe raises the peak to v.
func (p *Peak) Observe(v int64) {
	for old := p.highest.Load(); v > old && !p.highest.CompareAndSwap(old, v); {
		old = p.highest.Load()
	}
}

// Value returns the peak.
func (p *Peak) Value() float64 { return float64(p.highest.Load()) }
