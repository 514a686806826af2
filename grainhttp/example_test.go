package grainhttp_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

func ExampleLimit() {
	search := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "3 results") })
	health := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })

	limiter := grain.NewLimiter(grain.MaxWait(20 * time.Millisecond))
	mux := http.NewServeMux()
	mux.Handle("/search", grainhttp.Limit(search, limiter))
	mux.Handle("/healthz", health) // never turned away

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest("GET", "/search", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 3 results
}

// Under overload, let orders go before searches.
func ExampleLimit_priority() {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ordered") })

	limited := grainhttp.Limit(mux, grain.NewLimiter(grain.Queue(100), grain.MaxWait(time.Second)))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/orders" {
			r = r.WithContext(grain.WithPriority(r.Context(), 1))
		}
		limited.ServeHTTP(w, r)
	})

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("POST", "/orders", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 ordered
}

// A handler passes work that its client need not wait for to a pool.
func Example_backgroundWork() {
	send := func(_ context.Context, to string) error {
		fmt.Println("welcome,", to)
		return nil
	}

	mail := grain.NewPool(send, func(to string, err error) {
		slog.Error("mail not sent", "to", to, "error", err)
	})
	signUp := func(w http.ResponseWriter, r *http.Request) {
		if err := mail.TrySubmit(r.FormValue("email")); err != nil {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	}

	signUp(httptest.NewRecorder(), httptest.NewRequest("POST", "/?email=new@example.com", nil))

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := mail.Close(ctx); err != nil {
		slog.Error("some mail was still queued", "error", err)
	}
	// Output: welcome, new@example.com
}
