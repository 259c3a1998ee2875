// Package config is what weir serve is told, by its flags and by a YAML file. Each
// flag is also a key of the file, which adds tokens, alerts, topics and subscriptions.
package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir/internal/syntax"
	"github.com/weirmq/weir/internal/yamlfile"
	"github.com/weirmq/weir/monitor"
	"github.com/weirmq/weir/server"
)

// The defaults that need no set-up.
const (
	DefaultListen = "127.0.0.1:7420"
	DefaultData   = "data"
	defaultDrain  = 10 * time.Second
)

// Config is all that a server starts with. A zero size or limit takes the default
// of the package that it is for.
type Config struct {
	Listen, Hosts      []string
	AMQP, VirtualHosts []string
	TLSCert, TLSKey    string
	Plaintext          bool
	TokenFile          string

	Cluster []string
	// ClusterSecret is what Load finds in ClusterSecretFile, or else in ClusterSecretVariable.
	ClusterSecretFile, ClusterSecret string

	Data                               string
	Memory                             bool
	MemorySize, DiskFloor, RetainBytes int64
	LockWait                           time.Duration

	Limits    server.Limits
	Drain     time.Duration
	LogLevel  slog.Level
	LogFormat string

	NoMonitor bool
	Monitor   monitor.Config // Without the fields that it shares with the server.

	Tokens []server.Token
	Topics []Topic
}

// An option is both a flag and a key at the top of the file.
type option struct {
	name, usage string
	value       pflag.Value
	kind        yamlfile.Kind
}

func (c *Config) options() []option {
	file, dir := syntax.Text[string]("FILE"), syntax.Text[string]("DIR")
	count := syntax.Int(within(syntax.Count, 1, 1<<24))
	return []option{
		{"data", "keep messages in this directory (default ./" + DefaultData + ")", dir.Flag(&c.Data), yamlfile.FilePath},
		{"memory", "keep messages in memory, and lose them on exit", syntax.Switch.Flag(&c.Memory), yamlfile.Plain},
		{"listen", "listen here; may be repeated (default " + DefaultListen + ")", appendTo(&c.Listen, address), yamlfile.List},
		{"cluster", "be one node of these, with commas between; each needs the same $" + ClusterSecretVariable, appendNodes(&c.Cluster), yamlfile.List},
		{"cluster-secret-file", "read the cluster's secret from this file instead", file.Flag(&c.ClusterSecretFile), yamlfile.FilePath},
		{"amqp", "serve RabbitMQ's clients here, such as 127.0.0.1:5672; may be repeated", appendTo(&c.AMQP, address), yamlfile.List},
		{"amqp-vhost", "a virtual host for them, besides /; may be repeated", appendTo(&c.VirtualHosts, syntax.Text[string]("NAME")), yamlfile.List},
		{"host", "a name by which clients reach the server; may be repeated", appendTo(&c.Hosts, hostName), yamlfile.List},
		{"token-file", "require the admin token in this file, and make one if there is none", file.Flag(&c.TokenFile), yamlfile.FilePath},
		{"tls-cert", "serve TLS with this PEM certificate chain", file.Flag(&c.TLSCert), yamlfile.FilePath},
		{"tls-key", "the PEM private key of --tls-cert", file.Flag(&c.TLSKey), yamlfile.FilePath},
		{"plaintext", "serve other machines without TLS, as behind a proxy; a token is still needed", syntax.Switch.Flag(&c.Plaintext), yamlfile.Plain},
		{"log-level", "debug, info, warn or error (default info)", logLevel.Flag(&c.LogLevel), yamlfile.Plain},
		{"log-format", "text or json (default text)", syntax.OneOf("FORMAT", "text", "json").Flag(&c.LogFormat), yamlfile.Plain},
		{"drain", "how long to wait for clients when told to stop (default 10s)", syntax.Period.Flag(&c.Drain), yamlfile.Plain},
		{"lock-wait", "how long to wait for another process to let go of the directory", syntax.Duration.Flag(&c.LockWait), yamlfile.Plain},
		{"disk-floor", "free space that publishes leave, or none (default 5%, at most 5GiB)", syntax.SizeOrNone.Flag(&c.DiskFloor), yamlfile.Plain},
		{"retain-bytes", "most finished messages to keep in all, or none (default 1GiB)", syntax.SizeOrNone.Flag(&c.RetainBytes), yamlfile.Plain},
		{"memory-size", "most that --memory stores (default 1GiB)", within(syntax.Size, 4<<20, 1<<50).Flag(&c.MemorySize), yamlfile.Plain},
		{"max-connections", "most connections to each address (default 4096)", count.Flag(&c.Limits.Connections), yamlfile.Plain},
		{"max-streams", "most requests and streams at once (default 8192)", count.Flag(&c.Limits.Streams), yamlfile.Plain},
		{"max-client-memory", "most memory to hold for all clients together (default 128MiB)", within(syntax.Size, 1<<20, 1<<50).Flag(&c.Limits.MemoryBytes), yamlfile.Plain},
		{"max-request-bytes", "the largest request (default 96MiB)", within(syntax.Size, 1<<10, 1<<30).Flag(&c.Limits.RequestBytes), yamlfile.Plain},
		{"metrics-limit", "most topics, and most subscriptions, with metrics of their own (default 500)", count.Flag(&c.Monitor.MetricsLimit), yamlfile.Plain},
		{"no-monitor", "serve no dashboard and no metrics, and raise no alerts", syntax.Switch.Flag(&c.NoMonitor), yamlfile.Plain},
	}
}

func appendTo(target *[]string, s syntax.Of[string]) pflag.Value {
	return syntax.FlagFunc(s.Name, func(text string) error {
		v, err := s.Parse(text)
		*target = append(*target, v)
		return err
	})
}

func within(s syntax.Of[int64], least, most int64) syntax.Of[int64] {
	return syntax.Of[int64]{Name: s.Name, Format: s.Format, Parse: func(text string) (int64, error) {
		n, err := s.Parse(text)
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("it must be from %s to %s", s.Format(least), s.Format(most))
		}
		return n, err
	}}
}

var address = syntax.Of[string]{Name: "ADDR", Parse: func(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(text, "/ ") {
		return "", errors.New("write HOST:PORT, such as 127.0.0.1:7420, or :7420 for every address")
	}
	return text, nil
}}

var hostName = syntax.Of[string]{Name: "NAME", Parse: func(text string) (string, error) {
	outsideNames := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(":/,@*", r) }
	if text == "" || net.ParseIP(text) == nil && strings.ContainsFunc(text, outsideNames) {
		return "", errors.New("write a host name in ASCII or an IP address, with no scheme or port")
	}
	return text, nil
}}

var logLevel = syntax.Of[slog.Level]{Name: "LEVEL", Parse: func(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		err = errors.New("choose from debug, info, warn, error")
	}
	return level, err
}}
