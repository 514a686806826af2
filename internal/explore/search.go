package explore

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/grain/grain/internal/explore/sim"
)

const (
	unbounded = math.MaxInt
	// maxRuns keeps a test that has outgrown its bound from taking hours.
	maxRuns = 500_000
)

var errTooMany = fmt.Errorf("more than %d schedules: use fewer operations or preemptions", maxRuns)

// A branch is a schedule yet to be run: its parent's, and one more turn.
type branch struct {
	parent *branch
	turn
}

func (b *branch) schedule() (s schedule) {
	for ; b != nil; b = b.parent {
		s = append(s, b.turn)
	}
	slices.Reverse(s)
	return s
}

// exhaust tries all schedules with no preemption, then all with one, and so on,
// as in Musuvathi and Qadeer's iterative context bounding. A run adds no
// branches from a state that an earlier one has been in, since that one had at
// least as many preemptions to spare.
func exhaust(body func(), preemptions int) (found outcome) {
	seen := map[sim.State]struct{}{}
	now, later := []*branch{nil}, []*branch(nil)
	for spent := 0; len(now) > 0; spent++ {
		for len(now) > 0 {
			b := now[len(now)-1]
			now = now[:len(now)-1]
			found.schedule = b.schedule()
			p, known := player{rest: found.schedule}, false
			if found.runs++; found.runs > maxRuns {
				return outcome{err: errTooMany}
			}
			found.err = sim.Run(body, func(state sim.State, options []sim.Option) int {
				if len(p.rest) > 0 || known {
					return p.choose(state, options)
				}
				if preemptions == unbounded {
					state.Running = 0
				}
				if _, known = seen[state]; !known {
					seen[state] = struct{}{}
					for i := 1; i < len(options); i++ {
						if !options[i].Preempts {
							now = append(now, &branch{b, turn{p.choices, i}})
						} else if spent < preemptions {
							later = append(later, &branch{b, turn{p.choices, i}})
						}
					}
				}
				return p.choose(state, options)
			}, nil)
			if found.err == nil && (p.strayed || len(p.rest) > 0) {
				found.err = errors.New("a run went another way under the same choices")
			}
			if found.err != nil {
				return found
			}
		}
		now, later = later, nil
	}
	return found
}

// sample tries random schedules in the manner of PCT (Burckhardt and others):
// the goroutine of the highest random priority runs, and at a few random steps
// the one that runs drops to the lowest. That stalls a goroutine in a narrow
// window for long, which an even choice at each step almost never does.
func sample(body func(), runs int, seed uint64) (found outcome) {
	random := rand.New(rand.NewPCG(seed, 0))
	length := 100 // the choices in a run, going by the last
	for found.runs < runs && found.err == nil {
		found.runs++
		found.schedule = nil
		drops, choices := 1+random.IntN(maxDrops), 0
		var priorities []int // by ID
		priority := func(id int) *int {
			for len(priorities) <= id {
				priorities = append(priorities, random.IntN(1<<30))
			}
			return &priorities[id]
		}
		found.err = sim.Run(body, func(_ sim.State, options []sim.Option) (best int) {
			drop := random.IntN(length) < drops
			switch last := len(options) - 1; {
			case options[0].ID == sim.Value:
				best = random.IntN(len(options))
			case drop && (options[last].ID == sim.Clock || options[last].Spinning) && random.IntN(2) == 0:
				best = last
			default:
				if drop {
					*priority(options[0].ID) = -choices
				}
				for i, o := range options {
					if o.ID != sim.Clock && !o.Spinning && *priority(o.ID) > *priority(options[best].ID) {
						best = i
					}
				}
			}
			if best > 0 {
				found.schedule = append(found.schedule, turn{choices, best})
			}
			choices++
			return best
		}, nil)
		length = max(choices, 1)
	}
	return found
}

// maxDrops is the most drops in priority that a random run aims at.
const maxDrops = 8
