package experiment

import "github.com/grain/grain/cmd/grain/internal/report"

// A headline is the figure that a piece of advice turns on. With neither field
// set, it was not measured.
type headline struct {
	text string   // empty if the figure is too vague to act on
	open []string // the cases to measure further, if it is in doubt
}

// An advice is one thing to do on this machine.
type advice struct {
	topic string
	headline
	body string
}

func advise(topic string, h headline, sentences ...string) advice {
	return advice{topic, h, paragraph(sentences...)}
}

// usable returns the advice that can be acted on, and the topics that were
// measured but came out too vague.
func usable(all []advice) (given []report.Advice, vague []string) {
	for _, a := range all {
		switch {
		case a.text != "" && a.body != "":
			given = append(given, report.Advice{Topic: a.topic, Figure: a.text, Text: a.body})
		case len(a.open) > 0:
			vague = append(vague, "“"+a.topic+"”")
		}
	}
	return given, vague
}
