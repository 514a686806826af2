package sizing

import (
	"math"
	"time"
)

// Nested is how many innermost tasks the self-sized calls that nest in each other may run in all.
func Nested(ceiling int) int32 {
	return int32(min(int64(ceiling), math.MaxInt32/tuning.nesting) * tuning.nesting)
}

// A Starvation finds the tasks of a queue that the controller has kept from starting for too long.
type Starvation struct {
	marks []mark // oldest first
}

// A mark is the tasks that would have been running at some moment, had the limit been the ceiling.
type mark struct {
	at  time.Duration
	due uint64
}

// Check is told how many tasks have started, and how many more could under the
// ceiling. It returns how many must now, and when to ask again.
func (s *Starvation) Check(now time.Duration, started uint64, waiting int, gate *Gate, limit *Limit) (overdue int, nap time.Duration) {
	const marks = 3
	if len(s.marks) == 0 || now-s.marks[len(s.marks)-1].at >= tuning.starving/marks {
		s.marks = append(s.marks, mark{now, started + uint64(waiting)})
	}
	for len(s.marks) > 1 && now-s.marks[0].at >= tuning.starving {
		m := s.marks[0]
		s.marks = s.marks[1:]
		switch {
		case m.due <= started:
		case gate.ended && gate.endedAt > m.at && (gate.Full() || gate.Outside() || limit.Lowered()):
			// More would do harm, and tasks do end.
		case gate.Full():
			overdue = 1
		default:
			overdue = int(m.due - started)
		}
	}
	return min(overdue, waiting), s.marks[len(s.marks)-1].at + tuning.starving/marks - now
}
