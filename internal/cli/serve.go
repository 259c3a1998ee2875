package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/serve"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker for programs and commands to connect to",
		Long: `Run a broker, with its Go, gRPC and HTTP APIs, the dashboard, /metrics, /healthz
and /readyz on one port. SIGTERM or a Ctrl-C drains it.

On a loopback address it needs no set-up. On any other it needs a token and TLS,
and makes whichever it is not given: admin.token and ca.crt, in the data
directory. Clients take copies of them as --token-file and --ca.

With --cluster it is one node of three or five, which serve on when a minority
fails. Give each the same list, and the same secret in $WEIR_CLUSTER_SECRET. They
make the same admin.token and ca.crt from it, and any of them serves any client.

Each flag is also a key of the --config file, which can declare tokens, alerts,
topics and subscriptions too.`,
		Example: `  weir serve
  weir serve --memory --listen 127.0.0.1:0
  weir serve --data /var/lib/weir --listen :7420 --host queue.example.com
  weir serve --listen 10.0.0.1:7420 --cluster 10.0.0.1:7420,10.0.0.2:7420,10.0.0.3:7420
  weir serve --config weir.yaml --check`,
	}
	flags := config.AddFlags(cmd.Flags())
	check := cmd.Flags().Bool("check", false, "check the config and the flags, and start nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"server", "ca", "connect-timeout"} {
			if cmd.Flags().Changed(name) {
				return usagef("--%s is for commands that connect to a server; weir serve takes --listen and --tls-cert", name)
			}
		}
		cfg, err := flags.Load(cmd.Context())
		if err != nil {
			return err
		}
		if *check {
			return a.result(struct {
				Tokens int `json:"tokens"`
				Topics int `json:"topics"`
			}{len(cfg.Tokens), len(cfg.Topics)},
				"The config is good, with %s and %s.", counted(int64(len(cfg.Tokens)), "token"), counted(int64(len(cfg.Topics)), "topic"))
		}
		return runServer(cmd, cfg, a.json || cfg.LogFormat == "json")
	}
	return cmd
}

func runServer(cmd *cobra.Command, cfg *config.Config, asJSON bool) error {
	options := &slog.HandlerOptions{Level: cfg.LogLevel}
	log := slog.New(slog.NewTextHandler(os.Stderr, options))
	if asJSON {
		log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	err := serve.Run(cmd.Context(), cfg, log, func(access serve.Access) {
		if steps := firstSteps(programName(), access); isTerminal(os.Stderr) && !asJSON {
			fmt.Fprintf(os.Stderr, "\nIn another terminal, try:\n\n  %s\n\n", strings.Join(steps, "\n  "))
			if !cfg.NoMonitor {
				fmt.Fprintf(os.Stderr, "The dashboard is at %s/\n", access.URL)
			}
			fmt.Fprintln(os.Stderr, "Ctrl-C stops the server.")
		} else {
			log.Info("try publishing a message", "command", steps[0])
		}
	})
	if err != nil && asJSON {
		log.Error("weir has failed", "error", err)
		return errReported
	}
	return err
}

// firstSteps lists commands that reach a server from its own machine.
func firstSteps(program string, access serve.Access) []string {
	var flags string
	if access.URL != defaultServer || os.Getenv(serverVariable) != "" {
		flags += " --server " + shellWord(access.URL)
	}
	if access.CAFile != "" {
		flags += " --ca " + shellWord(access.CAFile)
	}
	if access.NeedsToken {
		flags += " --token-file " + shellWord(cmp.Or(access.TokenFile, "FILE"))
	}
	steps := []string{
		program + " publish orders hello" + flags,
		program + " consume orders billing --count 1" + flags,
		program + " stats" + flags,
	}
	if !access.NeedsToken {
		steps = append(steps, "curl --data-binary hello "+shellWord(access.URL+"/v1/topics/orders/messages"))
	}
	return steps
}

// programName is how the user runs weir.
func programName() string {
	if strings.Contains(os.Args[0], "go-build") {
		return "go run ./cmd/weir"
	}
	return shellWord(os.Args[0])
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes text for a POSIX shell, or on Windows for PowerShell.
func shellWord(text string) string {
	quote := `'\''`
	if runtime.GOOS == "windows" {
		quote, text = "''", strings.ReplaceAll(text, `\`, "/")
	}
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(printable(text), "'", quote) + "'"
}
