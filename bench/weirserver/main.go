// Command weirserver is the weir command, which the benchmark can profile. It is a
// program of its own, so that its code does not count towards embedded weir's memory.
package main

import (
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/weirmq/weir/bench/internal/profile"
	"github.com/weirmq/weir/internal/cli"
)

func main() {
	if prefix := os.Getenv("WEIR_BENCH_PROFILE"); prefix != "" {
		killed := make(chan os.Signal, 1)
		signal.Notify(killed, syscall.SIGUSR1)
		stop, err := profile.Start(prefix)
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			<-killed
			log.Fatal("the profiles have ended: ", stop())
		}()
	}
	os.Exit(cli.Main())
}
