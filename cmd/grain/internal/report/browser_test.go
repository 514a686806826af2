package report_test

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/grain/grain/cmd/grain/internal/report"
)

var (
	extraPage   = flag.String("page", "", "also check this report.html in the browser")
	screenshots = flag.String("screenshots", "", "save a picture of every view of every page in this folder")
)

// wideFont is what a machine without Arial and Liberation Sans may fall back on.
const wideFont = `"DejaVu Sans", Verdana, monospace`

var views = []struct {
	name, media, scheme string
	width               int64
	font                string // in place of the page's own
}{
	{"phone-light", "screen", "light", 375, ""},
	{"phone-dark", "screen", "dark", 375, ""},
	{"wide-light", "screen", "light", 1200, ""},
	{"wide-dark", "screen", "dark", 1200, ""},
	{"paper", "print", "dark", 720, ""}, // paper is white whatever the screen prefers
	{"phone-other-font", "screen", "light", 375, wideFont},
	{"wide-other-font", "screen", "light", 1200, wideFont},
}

// An inspection is what testdata/inspect.js finds in a page.
type inspection struct {
	Plots  int
	Dark   bool
	Faults []string
}

func TestPagesInBrowser(t *testing.T) {
	browser := startBrowser(t)
	script, err := os.ReadFile("testdata/inspect.js")
	if err != nil {
		t.Fatal(err)
	}
	for name, doc := range sampleDocuments(t) {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), report.FileName)
			if err := os.WriteFile(path, []byte(render(t, report.HTML, doc)), 0o666); err != nil {
				t.Fatal(err)
			}
			want := 0
			for _, s := range doc.Sections {
				for _, p := range s.Plots {
					if hasPoints(p) {
						want++
					}
				}
			}
			if got := checkPage(browser, t, path, string(script)); got != want || got == 0 {
				t.Errorf("the page has %d plots, want %d and at least one", got, want)
			}
		})
	}
	if *extraPage != "" {
		t.Run("page", func(t *testing.T) { checkPage(browser, t, *extraPage, string(script)) })
	}
}

func hasPoints(p report.Plot) bool {
	for _, s := range p.Series {
		for _, pt := range s.Points {
			if pt.Y.Known() {
				return true
			}
		}
	}
	return false
}

func startBrowser(t *testing.T) context.Context {
	t.Helper()
	names := []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"}
	path := ""
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			path = found
			break
		}
	}
	if path == "" {
		message := "no browser on PATH; looked for " + strings.Join(names, ", ")
		if os.Getenv("GRAIN_REQUIRE_BROWSER") == "1" {
			t.Fatal(message)
		}
		t.Skip(message)
	}

	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.UserDataDir(t.TempDir()),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it cannot start with one
		chromedp.WSURLReadTimeout(time.Minute),
	}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	// The context outlives the test's, so that cleanup can close the browser
	// before its profile is removed.
	ctx, cancelTimeout := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	ctx, cancelAllocator := chromedp.NewExecAllocator(ctx, options...)
	ctx, cancelBrowser := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		if err := chromedp.Cancel(ctx); err != nil {
			t.Log("closing the browser:", err)
		}
		cancelBrowser()
		cancelAllocator()
		cancelTimeout()
	})
	// A phone's scroll bar takes no room.
	if _, err := chromedp.Call(ctx, emulation.SetScrollbarsHidden, emulation.SetScrollbarsHiddenParams{Hidden: true}); err != nil {
		t.Fatalf("starting %s: %v", path, err)
	}
	return ctx
}

// checkPage looks at a page in every view and returns how many plots it has.
func checkPage(browser context.Context, t *testing.T, path, script string) (plots int) {
	ctx, cancel := context.WithCancel(browser)
	defer cancel()
	address := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
	events := watch(ctx, t, address)
	if err := chromedp.Do(ctx, chromedp.Navigate(address)); err != nil {
		t.Fatal(err)
	}
	for _, view := range views {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Media:    view.media,
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		})
		if err == nil {
			err = chromedp.Do(ctx, chromedp.EmulateViewport(view.width, 800))
		}
		if err != nil {
			t.Fatal(err)
		}
		found, err := chromedp.Run(ctx, chromedp.Evaluate[inspection](fmt.Sprintf("(%s)(%q)", script, view.font)))
		if err != nil {
			t.Fatal(err)
		}
		for _, fault := range found.Faults {
			t.Errorf("%s: %s", view.name, fault)
		}
		if want := view.scheme == "dark" && view.media == "screen"; found.Dark != want {
			t.Errorf("%s: dark background is %v, want %v", view.name, found.Dark, want)
		}
		plots = found.Plots
		if *screenshots != "" {
			saveScreenshot(ctx, t, filepath.Base(t.Name())+"-"+view.name)
		}
	}
	for _, event := range events() {
		t.Error(event)
	}
	return plots
}

// watch returns a function that lists console messages and requests for
// anything but the page.
func watch(ctx context.Context, t *testing.T, address string) func() []string {
	var (
		mu     sync.Mutex
		faults []string
		loaded bool
	)
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if e.Request.URL == address {
				loaded = true
			} else if !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, "request for "+e.Request.URL)
			}
		case *log.EventEntryAdded:
			faults = append(faults, "console: "+e.Entry.Text)
		case *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("a script ran: %T", e))
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		if !loaded {
			return []string{"the page's own request went unseen, so others would too"}
		}
		return faults
	}
}

func saveScreenshot(ctx context.Context, t *testing.T, name string) {
	const png = 100
	picture, err := chromedp.Run(ctx, chromedp.FullScreenshot(png))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
}
