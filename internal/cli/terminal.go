package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// clearLine is what wipes a progress bar off f before other text is written.
func clearLine(f *os.File) string {
	if isTerminal(f) {
		return "\r\x1b[K"
	}
	return ""
}

func (a *app) addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask first")
}

// confirm says what is about to be lost, as in "delete 3 messages", and asks.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	if a.yes {
		return nil
	}
	what := fmt.Sprintf(format, args...)
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("this would %s, and there is no terminal to ask on; pass --yes to go ahead", what)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go ahead? [y/N] ", printable(what))
	answers := make(chan string, 1)
	go func() { // A read of the terminal cannot be cancelled, so after a signal it ends with the process.
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return fmt.Errorf("%w; nothing was changed", errInterrupted)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}

// progressEvery is also how long work takes before it counts as long.
const progressEvery = 250 * time.Millisecond

// showProgress draws how many messages are done, if stderr is a terminal, until
// stop is called. A total of 0 is one that is not known.
func showProgress(label string, total int64, done func() int64) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	if total <= 0 {
		total = -1
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label), progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionShowIts(), progressbar.OptionSetItsString("msg"),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(),
	)
	bar.StartWithoutRender()
	halt := every(progressEvery, func() { _ = bar.Set64(done()) })
	return func() {
		halt()
		_ = bar.Clear()
	}
}

// showListingProgress is showProgress for work that writes to stdout, which on a
// terminal shows its own progress.
func showListingProgress(label string, total int64, done func() int64) (stop func()) {
	if isTerminal(os.Stdout) {
		return func() {}
	}
	return showProgress(label, total, done)
}

// every calls f on a ticker until stop is called, which waits for it.
func every(interval time.Duration, f func()) (stop func()) {
	stopped := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				f()
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
	}
}
