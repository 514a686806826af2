package httpget

import (
	"strings"
	"testing"
)

func TestIsURL(t *testing.T) {
	for arg, want := range map[string]bool{
		"http://localhost/": true, "ftp://localhost": true, "localhost:8080": true, "127.0.0.1:80/a": true, "[::1]:80?a": true, "u:p@localhost:1": true,
		".": false, "./...": false, "example.com/mod/pkg": false, `C:\src\pkg`: false, "C:1": false,
	} {
		if got := IsURL(arg); got != want {
			t.Errorf("IsURL(%q) = %v, want %v", arg, got, want)
		}
	}
}

// onlyLoopback only looks at text: nothing here is dialled or resolved.
func TestOnlyLoopback(t *testing.T) {
	if err := onlyLoopback("tcp4", "192.0.2.1:80", nil); err == nil || !strings.Contains(err.Error(), "192.0.2.1") || !strings.Contains(err.Error(), "--allow-remote") {
		t.Errorf("got %v, want an error that names the address and the flag", err)
	}
	if err := onlyLoopback("tcp6", "[::1]:80", nil); err != nil {
		t.Error(err)
	}
}
