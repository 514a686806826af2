package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/grain/grain"
)

// maxPause bounds what a Retry-After header can ask for.
const maxPause = time.Hour

func newClient() *http.Client {
	// Following a redirect could turn the POST into a GET, which would succeed without the event.
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// send makes one attempt. Its error tells the pool whether to make another, and when.
func (s *service) send(ctx context.Context, e event) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.customers[e.customer], bytes.NewReader(e.body))
	if err != nil {
		return grain.Permanent(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", e.id)
	req.Header.Set("Webhook-Attempt", strconv.Itoa(grain.Attempt(ctx)))
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection can be used again

	switch code := resp.StatusCode; {
	case code/100 == 2:
		return nil
	case code/100 != 5 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout:
		return grain.Permanent(errors.New(resp.Status))
	}
	if pause := askedPause(resp.Header.Get("Retry-After")); pause > 0 {
		return grain.RetryAfter(errors.New(resp.Status), min(pause, maxPause))
	}
	return errors.New(resp.Status)
}

// askedPause reads a Retry-After header, which has seconds or a date. It gives 0 for neither.
func askedPause(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // 0 if malformed, and the largest value if too large
	return time.Duration(seconds) * time.Second
}
