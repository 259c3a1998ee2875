// Command bench times weir beside other queues under the same workloads, and
// prints the figures with weir's targets. It runs on Linux. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weirmq/weir/bench/internal/report"
)

func main() {
	log.SetFlags(0)
	serveTrial()
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	var p plan
	workloads := flag.String("w", "core", "workloads and groups, separated by commas, or all")
	peers := flag.String("peers", "default", "peers, separated by commas; default and all pick among those installed")
	asJSON := flag.Bool("json", false, "print JSON lines in place of Markdown")
	flag.IntVar(&p.runs, "runs", 3, "runs of each workload on each peer")
	flag.Float64Var(&p.scale, "scale", 1, "fraction of the full counts and durations to run")
	flag.StringVar(&p.dir, "dir", ".", "a `folder` on the disk to test")
	flag.StringVar(&p.profiles, "profile", "", "write CPU and heap profiles of weir's runs to this `folder`")
	flag.DurationVar(&p.timeout, "timeout", 30*time.Minute, "the longest that one trial may take")
	flag.Usage = usage
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; choose workloads with -w", flag.Arg(0))
	}
	if err := p.choose(*workloads, *peers); err != nil {
		return err
	}

	// Catching these is what gets the data deleted.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	results, err := p.run(ctx)
	if *asJSON {
		return errors.Join(err, results.WriteJSON(os.Stdout))
	}
	_, writeErr := fmt.Print(report.Heading(results, p.runs, p.scale), results.Markdown())
	return errors.Join(err, writeErr)
}

func usage() {
	log.Print("Usage: go run . [flags]\n\n")
	flag.PrintDefaults()
	log.Print("\n", choices())
}
