package report_test

import (
	"math"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

func TestFormat(t *testing.T) {
	for _, tc := range []struct {
		value      float64
		unit, want string
	}{
		{0.2314, "ns/op", "0.231 ns"},
		{999.4, "ns/op", "999 ns"},
		{999.7, "ns/op", "1 µs"},
		{1254, "p99-ns", "1.25 µs"},
		{-2500, "ns", "-2.5 µs"},
		{435440, "ms", "435 s"},
		{2770, "rss-B/goroutine", "2.77 kB"},
		{1500, "MB/s", "1.5 GB/s"},
		{0, "B/op", "0 B"},
		{1024, "workers", "1,024"},
		{-4096, "", "-4,096"},
		{39754, "allocs/op", "39.8K"},
		{98000, "req/s", "98K/s"},
		{2.137, "x", "2.14×"},
		{1234567, "x", "1,234,567×"},
		{12.34, "%", "12.3%"},
		{math.NaN(), "ns/op", "–"},
		{math.Inf(1), "x", "–"},
	} {
		if got := report.Format(tc.value, tc.unit); got != tc.want {
			t.Errorf("Format(%v, %q) = %q, want %q", tc.value, tc.unit, got, tc.want)
		}
	}
}

func TestMeasuredShowsTheFartherEnd(t *testing.T) {
	for _, tc := range []struct {
		summary result.Summary
		want    string
	}{
		{result.Summary{Median: 100, Low: 98, High: 107.5, N: 8}, "±8%"},
		{result.Summary{Median: 100, Low: 99.99, High: 100.01, N: 8}, "±1%"},
		{result.Summary{Median: 0, Low: 0, High: 16, N: 8}, "±16 B"},
		{result.Summary{Median: 100, Low: 100, High: 100, N: 8}, ""},
		{result.Summarize([]float64{1, 2, 3}, result.Confidence), ""},
		{result.Summary{Median: 100}, ""},
	} {
		if got := report.Measured(tc.summary, "B/op").Detail; got != tc.want {
			t.Errorf("Measured(%+v) has the detail %q, want %q", tc.summary, got, tc.want)
		}
	}
}
