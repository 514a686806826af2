package service

import (
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
)

// NewRequest only looks at text: nothing here is dialled or resolved.
func TestOnlyLoopbackWithoutTheFlag(t *testing.T) {
	for _, host := range []string{"localhost", "LOCALHOST.", "127.0.0.1", "127.8.9.1", "[::1]", "[::ffff:127.0.0.1]"} {
		if _, err := NewRequest("http://"+host+":8080/", RequestOptions{}); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	for _, host := range []string{"service.invalid", "localhost.invalid", "127.0.0.1.invalid", "localhost@service.invalid", "192.0.2.1", "[2001:db8::1]"} {
		_, err := NewRequest("http://"+host+":8080/", RequestOptions{})
		tunetest.WantError(t, err, "not a loopback address", "--allow-remote")
		if _, err := NewRequest("http://"+host+":8080/", RequestOptions{AllowRemote: true}); err != nil {
			t.Errorf("%s with the flag: %v", host, err)
		}
	}
}

func TestBadRequestsQuoteNoSecret(t *testing.T) {
	for _, test := range []struct {
		url  string
		opts RequestOptions
		want string
	}{
		{url: "http://user:secret/x@localhost/", want: "malformed: invalid port"},
		{url: "http://user:secret%zz@localhost/", want: "malformed"},
		{url: "ftp://user:secret@localhost/", want: `scheme is "ftp"`},
		{url: "http://user:secret@/", want: "no host"},
		{url: "http://localhost:70000/", want: "port"},
		{"http://localhost/", RequestOptions{Headers: []string{"A: b", "Bearer secret"}}, "header 2"},
		{"http://localhost/", RequestOptions{Headers: []string{"Token: secret\nB: c"}}, "header Token"},
		{"http://localhost/", RequestOptions{Method: "GET IT"}, "not an HTTP method"},
	} {
		_, err := NewRequest(test.url, test.opts)
		tunetest.WantError(t, err, test.want)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the secret shows in %q", err)
		}
	}
}

func TestRequestNameHidesSecrets(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:8080/a":                           "http://localhost:8080/a",
		"https://user:secret@localhost/a#secret":     "https://localhost/a",
		"http://localhost/?key=secret&secret&b=a==1": "http://localhost/?key=xxxxx&xxxxx&b=xxxxx",
	} {
		request, err := NewRequest(url, RequestOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got := request.String(); got != want {
			t.Errorf("%s is shown as %s, want %s", url, got, want)
		}
	}
}
