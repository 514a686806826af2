package sweep

import (
	"fmt"
	"regexp"
	"strings"
)

// PlanVariable is the environment variable that holds a Plan. Where it is set,
// Sweep runs that plan instead of its usual cases.
const PlanVariable = "GRAINBENCH_PLAN"

// A Step asks for one case, over at most Items items in each pass.
type Step struct {
	Case  Case
	Items int
}

// A Plan is the steps to run, in order.
type Plan []Step

// String returns the plan as ParsePlan reads it.
func (p Plan) String() string {
	words := make([]string, len(p))
	for i, step := range p {
		words[i] = fmt.Sprintf("%s:%d", step.Case, step.Items)
	}
	return strings.Join(words, " ")
}

var stepSyntax = regexp.MustCompile(`^` + casePattern + `:([1-9]\d*)$`)

// ParsePlan reads the value of PlanVariable.
func ParsePlan(text string) (Plan, error) {
	var plan Plan
	for word := range strings.FieldsSeq(text) {
		m := stepSyntax.FindStringSubmatch(word)
		if m == nil {
			return nil, fmt.Errorf("%s asks for %q, which this version of grainbench does not know: unset it, or update the module to the version of the grain command", PlanVariable, word)
		}
		plan = append(plan, Step{matchedCase(m[1:]), number(m[4])})
	}
	return plan, nil
}
