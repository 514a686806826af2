package secret

import (
	"net/url"
	"testing"
)

func TestURL(t *testing.T) {
	for raw, want := range map[string]string{
		"https://user:pw@localhost/a#b":                               "https://localhost/a",
		"http://localhost/?key=a&bare&b=a==1&YWJj=&YQ==":              "http://localhost/?key=xxxxx&xxxxx&b=xxxxx&xxxxx&xxxxx",
		"http://localhost/shop;sid=1/cart%3Bjsessionid=2":             "http://localhost/shop/cart",
		"http://localhost/hooks/T01/q8ZrT2mWx0LpA7/send":              "http://localhost/hooks/T01/xxxxx/send",
		"http://localhost/s/9f86d081884c7d659a2feaa0c55ad015":         "http://localhost/s/xxxxx",
		"http://localhost/(S(lit3py55t21z5v55vlm25s55))/a":            "http://localhost/xxxxx/a",
		"http://localhost/reset/123e4567-e89b-12d3-a456-426614174000": "http://localhost/reset/xxxxx",
		"http://localhost/api/v2/getUserRecommendations/42":           "http://localhost/api/v2/getUserRecommendations/42",
	} {
		u, err := url.Parse(raw)
		if err != nil {
			t.Fatal(err)
		}
		if got := URL(u); got != want {
			t.Errorf("%s is shown as %s, want %s", raw, got, want)
		}
	}
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"dial postgres://app:p/w#@d@db:5432/test: refused": "dial postgres://xxxxx@db:5432/test: refused",
		"redis://:pw@db":                          "redis://xxxxx@db",
		`Get "http://db/a;s=1?sig=abc#x": EOF`:    `Get "http://db/a?sig=xxxxx": EOF`,
		"app:pw@tcp(db:3306)/test":                "xxxxx@tcp(db:3306)/test",
		"host=db password='a b' DB_PASSWORD=c":    "host=db password=xxxxx DB_PASSWORD=xxxxx",
		`{"api_key": "abc"} Bearer abcdefgh`:      `{"api_key": xxxxx} Bearer xxxxx`,
		"Authorization: Basic YTpi":               "Authorization: xxxxx",
		"AMD EPYC @ 2.20GHz, see http://db:80/a.": "AMD EPYC @ 2.20GHz, see http://db:80/a.",
		"example.com/m@v1.2.0/a.go:12: no row":    "example.com/m@v1.2.0/a.go:12: no row",
	} {
		if got := Text(text); got != want || Text(got) != got {
			t.Errorf("%s is shown as %s and then as %s, want %s", text, got, Text(got), want)
		}
	}
	if got := Value("session-id", "12"); got != Mask {
		t.Errorf("a session is shown as %s", got)
	}
}
