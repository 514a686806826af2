package explore

import (
	"fmt"
	"strings"

	"github.com/grain/grain/internal/explore/sim"
)

// A schedule is the choices of a run that did not take the first option.
type schedule []turn

// A turn takes an option at a run's nth choice.
type turn struct{ nth, option int }

const noTurns = "first"

func (s schedule) String() string {
	if len(s) == 0 {
		return noTurns
	}
	turns := make([]string, len(s))
	for i, t := range s {
		turns[i] = fmt.Sprintf("%d:%d", t.nth, t.option)
	}
	return strings.Join(turns, ",")
}

func parseSchedule(text string) (s schedule, _ error) {
	if text == noTurns {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		var t turn
		if _, err := fmt.Sscanf(field, "%d:%d", &t.nth, &t.option); err != nil || t.nth < 0 || t.option < 0 {
			return nil, fmt.Errorf("%q is not a schedule such as 3:1,17:2", text)
		}
		s = append(s, t)
	}
	return s, nil
}

// A player follows a schedule.
type player struct {
	rest    schedule
	choices int
	strayed bool // the schedule named an option that was not there
}

func (p *player) choose(_ sim.State, options []sim.Option) (option int) {
	if len(p.rest) > 0 && p.rest[0].nth == p.choices {
		option, p.rest = p.rest[0].option, p.rest[1:]
	}
	p.choices++
	if option >= len(options) {
		p.strayed = true
		return 0
	}
	return option
}
