package grainnats

import "time"

const (
	smallestWindow = 256 << 10
	largestWindow  = 8 << 20 // well under the 64 MiB of backlog at which a server drops a client
)

// A window is how many bytes to have on their way at once: about what the link
// carries in a second. More would hold up all else on the connection, and a
// server drops a client that takes 10 seconds to read what it has been sent.
type window struct{ doublings int }

func (w window) bytes() int { return smallestWindow << w.doublings }

// adjust follows a transfer, which the window cut short if filled is set.
func (w *window) adjust(took time.Duration, filled bool) {
	switch {
	case took > time.Second && w.doublings > 0:
		w.doublings--
	case took < time.Second/2 && filled && w.bytes() < largestWindow:
		w.doublings++
	}
}
