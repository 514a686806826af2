package lib

import (
	"os"
	"testing"
)

func TestLeaks(t *testing.T) { Leak() }

func TestFails(t *testing.T) { t.Fatal("as it should") }

func TestRunsInItsFolder(t *testing.T) {
	if _, err := os.Stat("lib.go"); err != nil {
		t.Fatal(err)
	}
}

func BenchmarkLeaks(b *testing.B) { Leak() }
