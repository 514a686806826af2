// App leaks goroutines, and then ends as its argument says. It is written for
// the oldest go line.
package main

import (
	"fmt"
	"io/ioutil"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"os/exec"
	"os/signal"
	"time"
)

// The hook must get by without these names.
var trace, unsafe, start int

func leak() {
	never := make(chan int)
	go func() { never <- 1 }() // <script>alert(1)</script>
	time.Sleep(2 * time.Millisecond)
}

func main() {
	switch os.Args[1] {
	case "echo":
		input, _ := ioutil.ReadAll(os.Stdin)
		dir, _ := os.Getwd()
		fmt.Printf("args %q, input %q, in %s\n", os.Args[2:], input, dir)
		return
	case "serve":
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(listener.Addr())
		go http.Serve(listener, nil)
		for i := 0; i < 30000; i++ {
			leak()
		}
	}

	for i := 0; i < 150; i++ {
		leak()
	}
	switch os.Args[1] {
	case "exit":
		os.Exit(7)
	case "fatal":
		log.Fatal("it is over")
	case "panic":
		go panic("it is over")
		time.Sleep(time.Minute)
	case "again":
		if err := exec.Command(os.Args[0], "echo").Run(); err != nil {
			log.Fatal(err)
		}
	case "graceful":
		interrupt := make(chan os.Signal, 1)
		signal.Notify(interrupt, os.Interrupt)
		defer fmt.Println("shut down")
		fmt.Println("ready")
		<-interrupt
	case "stubborn":
		signal.Ignore(os.Interrupt)
		fmt.Println("ready")
		time.Sleep(time.Minute)
	}
}
