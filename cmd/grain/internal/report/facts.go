package report

import (
	"cmp"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// factNames are the labels of configuration keys that are not plain words.
var factNames = map[string]string{
	"goos": "GOOS", "goarch": "GOARCH", "go": "Go", "os": "OS", "cpu": "CPU", "cpu-quota": "CPU quota",
	"gomaxprocs": "GOMAXPROCS", "gogc": "GOGC", "gomemlimit": "GOMEMLIMIT", "pkg": "Package", "url": "URL",
}

// Facts returns the configuration lines of a results file, labelled for people.
func Facts(set *result.Set) []Fact {
	var facts []Fact
	for _, c := range set.Config {
		if !strings.HasPrefix(c.Key, "grain-") {
			facts = append(facts, Fact{cmp.Or(factNames[c.Key], sentence(strings.ReplaceAll(c.Key, "-", " "))), c.Value})
		}
	}
	return facts
}

// sentence starts s with a capital letter.
func sentence(s string) string {
	if s == "" || s[0] < 'a' || s[0] > 'z' {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}
