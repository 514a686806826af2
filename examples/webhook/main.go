// Command webhook takes events over HTTP and posts them to its customers.
//
//	webhook acme=http://localhost:9001/hooks globex=http://localhost:9002/
//	curl -d '{"paid": 12}' localhost:8080/events/acme
//
// Each customer gets its events in order, and one that is slow or down fills only
// its own queue. An event may arrive twice, with the same Webhook-Id header. One
// that cannot be delivered is printed as a line of JSON. Metrics are at /metrics.
//
// On an interrupt it takes no more events, and has the grace period to send the
// rest. It prints what is left then, and exits with status 1. The queues are in
// memory, so a crash loses them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/url"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
)

type config struct {
	listen         string
	customers      map[string]string // from name to URL
	attempts       int
	queue          int
	timeout, grace time.Duration
}

func main() {
	cfg, err := parse(flag.CommandLine, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "webhook:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second interrupt ends the process at once.
	listener, err := net.Listen("tcp", cfg.listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	if err := newService(cfg, os.Stdout).serve(ctx, listener); err != nil {
		log.Fatal(err)
	}
}

var customerName = regexp.MustCompile(`^[\w-]+$`)

func parse(flags *flag.FlagSet, args []string) (config, error) {
	cfg := config{customers: map[string]string{}}
	flags.StringVar(&cfg.listen, "listen", "localhost:8080", "the address to take events on")
	flags.IntVar(&cfg.attempts, "attempts", 8, "how often to try an event")
	flags.IntVar(&cfg.queue, "queue", 1000, "how many events may wait for each customer")
	flags.DurationVar(&cfg.timeout, "timeout", 10*time.Second, "how long an attempt may take")
	flags.DurationVar(&cfg.grace, "grace", 25*time.Second, "how long to go on sending after an interrupt")
	switch err := flags.Parse(args); {
	case err != nil:
		return cfg, err
	case flags.NArg() == 0:
		return cfg, errors.New("no customers; usage: webhook [flags] NAME=URL [NAME=URL ...]")
	case cfg.attempts < 1 || cfg.queue < 1 || cfg.timeout <= 0 || cfg.grace <= 0:
		return cfg, errors.New("-attempts, -queue, -timeout and -grace must be above 0")
	}
	for _, arg := range flags.Args() {
		name, address, _ := strings.Cut(arg, "=")
		switch u, err := url.Parse(address); {
		case strings.HasPrefix(arg, "-"):
			return cfg, fmt.Errorf("flag %s must come before the customers", name)
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return cfg, fmt.Errorf("%q is not NAME=URL with an http or https address", arg)
		case !customerName.MatchString(name):
			return cfg, fmt.Errorf("the name %q must be made of ASCII letters, digits, _ and -", name)
		case cfg.customers[name] != "":
			return cfg, fmt.Errorf("customer %s is given twice", name)
		}
		cfg.customers[name] = address
	}
	return cfg, nil
}
