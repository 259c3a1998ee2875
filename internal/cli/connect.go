package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/secret"
	"github.com/weirmq/weir/internal/syntax"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/remote"
)

const (
	defaultServer         = "http://" + config.DefaultListen
	defaultConnectTimeout = 2 * time.Second
	clusterConnectTimeout = 5 * time.Second // It outlasts an election.

	serverVariable         = "WEIR_SERVER"
	tokenVariable          = "WEIR_TOKEN"
	caVariable             = "WEIR_CA"
	connectTimeoutVariable = "WEIR_CONNECT_TIMEOUT"
)

// connection is the flags that say how to reach a server. The environment is read
// only when it is dialled, so that help shows nothing of it.
type connection struct {
	server, tokenFile, caFile string
	timeout                   time.Duration
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	file := syntax.Text[string]("FILE")
	flags.Var(syntax.Text[string]("URL").Flag(&c.server), "server", "use the server here, or a cluster's nodes with commas between (default $"+serverVariable+", or "+defaultServer+")")
	flags.Var(file.Flag(&c.tokenFile), "token-file", "send the token in this file (default: the one in $"+tokenVariable+")")
	flags.Var(file.Flag(&c.caFile), "ca", "trust only the PEM certificates in this file (default $"+caVariable+")")
	flags.Var(syntax.Period.Flag(&c.timeout), "connect-timeout", "wait this long for the server (default $"+connectTimeoutVariable+", or 2s; 5s for several)")
}

// givenFlag names one of the flags that was given, if any was.
func (c *connection) givenFlag() string {
	switch {
	case c.server != "":
		return "--server"
	case c.tokenFile != "":
		return "--token-file"
	case c.caFile != "":
		return "--ca"
	case c.timeout != 0:
		return "--connect-timeout"
	}
	return ""
}

// config also returns how long to wait for a server.
func (c *connection) config() (uplink.Config, time.Duration, error) {
	server := cmp.Or(c.server, os.Getenv(serverVariable), defaultServer)
	servers, err := uplink.ParseURLs(server)
	if err != nil {
		return uplink.Config{}, 0, err
	}
	token, tokenErr := c.token()
	trust, trustErr := c.trust(servers)
	timeout, timeoutErr := c.patience(servers)
	return uplink.Config{URL: server, Token: token, TLS: trust}, timeout, cmp.Or(tokenErr, trustErr, timeoutErr)
}

func (c *connection) dial(ctx context.Context, log *slog.Logger, opts ...weir.Option) (*weir.Client, error) {
	cfg, timeout, err := c.config()
	if err != nil {
		return nil, err
	}
	dialling, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return remote.Dial(dialling, cfg.URL, append(opts, remote.Token(cfg.Token), remote.TLS(cfg.TLS), weir.Logger(log))...)
}

func (c *connection) token() (string, error) {
	if c.tokenFile == "" {
		return strings.TrimSpace(os.Getenv(tokenVariable)), nil
	}
	token, err := secret.ReadFile(c.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	return token, nil
}

// trust is nil for the system's roots. The variable may be there for another server, so it needs no https://.
func (c *connection) trust(servers []*url.URL) (*tls.Config, error) {
	file := cmp.Or(c.caFile, os.Getenv(caVariable))
	if file == "" || c.caFile == "" && servers[0].Scheme == "http" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; check --ca or %s", err, caVariable)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s holds no PEM certificate; check --ca or %s", file, caVariable)
	}
	return &tls.Config{RootCAs: roots}, nil
}

func (c *connection) patience(servers []*url.URL) (time.Duration, error) {
	text := os.Getenv(connectTimeoutVariable)
	switch {
	case c.timeout != 0:
		return c.timeout, nil
	case text == "" && len(servers) > 1:
		return clusterConnectTimeout, nil
	case text == "":
		return defaultConnectTimeout, nil
	}
	timeout, err := syntax.Period.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %.64q; %w", connectTimeoutVariable, text, err)
	}
	return timeout, nil
}
