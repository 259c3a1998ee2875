// Package cli is the weir command.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// app is what every command shares: the global flags and the standard output.
type app struct {
	data       string
	connection connection
	json       bool
	yes        bool

	stdout *stoppableWriter
	// out buffers stdout. It keeps its first error, which Main reports.
	out *bufio.Writer
}

// Main runs the command that os.Args names, and returns its exit status.
func Main() int {
	ctx, release := notifyStop()
	defer release()

	a := &app{stdout: &stoppableWriter{w: os.Stdout, stop: ctx.Done()}}
	a.out = bufio.NewWriterSize(a.stdout, pipeBytes)
	cmd, err := a.rootCommand().ExecuteContextC(ctx)
	if flushErr := a.out.Flush(); ctx.Err() == nil {
		err = cmp.Or(err, flushErr)
	}
	return report(cmd, err)
}

// notifyStop returns a context that ends at the first signal to stop. A second
// signal kills the process.
func notifyStop() (context.Context, context.CancelFunc) {
	// A closed pipe must be an error from Write, so that the broker is closed.
	// signal.Ignore would be inherited by the command of --exec.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, release := signal.NotifyContext(context.Background(), signals...)
	// timeout(1) signals the process and then its group, which is one request and not two.
	const echo = 100 * time.Millisecond
	context.AfterFunc(ctx, func() { time.AfterFunc(echo, release) })
	return ctx, release
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group("weir", "A durable message queue",
		a.serveCommand(), a.publishCommand(), a.consumeCommand(), a.statsCommand(), a.doctorCommand(),
		a.peekCommand(), a.tailCommand(), a.traceCommand(), a.cancelCommand(),
		a.deadCommand(), a.topicCommand(), a.subCommand(), a.clusterCommand(), a.alertCommand(), a.loadCommand(),
		a.checkCommand(), a.repairCommand(), a.backupCommand(), a.restoreCommand(),
	)
	root.Long = `weir is a durable message queue. Messages are published to a topic, and each
subscription of the topic gets every one.

weir serve runs a broker, and the other commands connect to it. With --data DIR
they open a directory themselves, and need no server.`
	root.Example = `  weir serve
  weir publish logs < app.log
  weir stats --server https://queue.example.com:7420 --token-file admin.token
  weir consume --data ./data logs archive > copy.log`
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(build.Main.Version, "(devel)")
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	a.addBrokerFlags(root)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "write results as JSON, one object to a line")
	a.addCompletion(root)
	return root
}

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("there is no command %q; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return usagef("there is no command %q", args[0])
		},
		// Without a RunE, cobra would not check Args, and a typo would exit 0.
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var examples []string
	for _, sub := range commands {
		sub.Flags().SortFlags = false
		if sub.Args == nil {
			sub.Args = argsFromUse
		}
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.AddCommand(commands...)
	return cmd
}

// argsFromUse checks arguments against a Use line such as "peek TOPIC [ID...]".
func argsFromUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	for i, name := range names {
		switch {
		case i >= len(args) && !strings.HasPrefix(name, "["):
			return usagef("%s is missing; the usage is: %s", name, cmd.UseLine())
		case i < len(args) && args[i] == "" && name != "[BODY]":
			// An unset shell variable must not widen what a command acts on.
			return usagef("%s is empty", strings.Trim(name, "[.]"))
		}
	}
	if len(args) > len(names) && !strings.HasSuffix(cmd.Use, "...]") {
		return usagef("the argument %.64q is one too many; the usage is: %s", args[len(names)], cmd.UseLine())
	}
	return nil
}

// collectLessOften is for consume, whose live heap is one batch. At the default
// setting, collecting it over and over takes a third of the time.
func collectLessOften() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
}

// notef tells the user something that is not a result.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, clearLine(os.Stderr)+printable(fmt.Sprintf(format, args...)))
}
