package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// A transport answers without a network, so that fake time can pass.
type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func TestWhichAnswersAreRetriedAndWhen(t *testing.T) {
	const s, silence = time.Second, 0
	for name, tc := range map[string]struct {
		status      int
		retryAfter  string
		attempts    int
		least, most time.Duration // for all of them
	}{
		"accepted":              {204, "", 1, 0, 0},
		"refused for good":      {410, "5", 1, 0, 0},
		"server error":          {500, "", 3, 3 * s, 3 * s * 5 / 4},
		"request timeout":       {408, "", 3, 3 * s, 3 * s * 5 / 4},
		"no answer":             {silence, "", 3, 33 * s, 30*s + 3*s*5/4},
		"Retry-After 90":        {429, "90", 3, 180 * s, 180 * s},
		"Retry-After a date":    {503, "Sat, 01 Jan 2000 00:05:00 GMT", 3, 302 * s, 303 * s}, // and then it is past
		"Retry-After for ever":  {429, "99999999999999999999", 3, 2 * maxPause, 2 * maxPause},
		"Retry-After malformed": {429, "-1", 3, 3 * s, 3 * s * 5 / 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg, err := configOf("-attempts=3", "-timeout=10s", "acme=http://localhost/")
				if err != nil {
					t.Fatal(err)
				}
				var printed bytes.Buffer
				service, attempts, began := newService(cfg, &printed), 0, time.Now()
				service.client.Transport = transport(func(r *http.Request) (*http.Response, error) {
					if attempts++; tc.status == silence {
						<-r.Context().Done()
						return nil, r.Context().Err()
					}
					w := httptest.NewRecorder()
					w.Header().Set("Retry-After", tc.retryAfter)
					w.WriteHeader(tc.status)
					return w.Result(), nil
				})
				queue := service.queues["acme"]
				if err := queue.TrySubmit(event{id: "id", customer: "acme", body: []byte("1")}); err != nil {
					t.Fatal(err)
				}
				if err := queue.Close(t.Context()); err != nil {
					t.Fatal(err)
				}
				if took := time.Since(began); attempts != tc.attempts || took < tc.least || took > tc.most {
					t.Errorf("%d attempts in %v, want %d in %v to %v", attempts, took, tc.attempts, tc.least, tc.most)
				}
				if got, delivered := givenUp(t, &printed), tc.status/100 == 2; delivered != (len(got) == 0) {
					t.Errorf("printed %q", got)
				}
			})
		})
	}
}
