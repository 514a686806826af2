package capture

import (
	"strings"
	"testing"
	"time"
)

// These tests send nothing.

func TestAddressOfTheTrace(t *testing.T) {
	for given, want := range map[string]string{
		"localhost:6060":                                  "http://localhost:6060/debug/pprof/trace?seconds=5",
		"http://127.0.0.1:1/":                             "http://127.0.0.1:1/debug/pprof/trace?seconds=5",
		"http://[::1]:1/debug/pprof":                      "http://[::1]:1/debug/pprof/trace?seconds=5",
		"https://localhost/admin/debug/pprof/":            "https://localhost/admin/debug/pprof/trace?seconds=5",
		"http://localhost/debug/pprof/heap":               "http://localhost/debug/pprof/trace?seconds=5",
		"http://localhost/debug/pprof/trace?seconds=0.25": "http://localhost/debug/pprof/trace?seconds=0.25",
		"http://localhost/own/trace?key=k&seconds=-1":     "http://localhost/own/trace?key=k&seconds=5",
	} {
		if s, err := NewServer(given, 0, false); err != nil || s.url.String() != want {
			t.Errorf("%s: got %+v and %v, want %s", given, s, err, want)
		}
	}
	if s, err := NewServer("localhost:1?seconds=9", 2*time.Second, false); err != nil || s.url.RawQuery != "seconds=2" {
		t.Errorf("the flag did not overrule the URL: %+v, %v", s, err)
	}
}

func TestAddressesThatAreRefused(t *testing.T) {
	for given, want := range map[string]string{
		"http://me:secret@server.invalid/": "--allow-remote",
		"ftp://localhost/":                 "must start with http",
		"http://me:secret%zz@localhost/":   "malformed",
	} {
		if _, err := NewServer(given, 0, false); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no password", given, err, want)
		}
	}
	if _, err := NewServer("http://server.invalid/", 0, true); err != nil {
		t.Errorf("with --allow-remote: %v", err)
	}
}
