package serve

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/server"
)

// security is how all of a server's listeners are protected.
type security struct {
	tokens []server.Token
	tls    *tls.Config // Nil for none.
	access Access
	// scratch holds the files of a server that has no directory, until it stops.
	scratch string
}

// secure takes the tokens and the certificate that cfg gives. If other machines can
// reach a socket, it makes whichever is missing: at random, or from key, which is
// nil unless the server is a node of a cluster.
func secure(cfg *config.Config, sockets []net.Listener, key *peer.Key, log *slog.Logger) (sec security, err error) {
	exposed := slices.ContainsFunc(sockets, func(l net.Listener) bool { return !guard.IsLocal(l.Addr()) })
	ownToken := exposed && len(cfg.Tokens) == 0 && cfg.TokenFile == ""
	ownTLS := exposed && cfg.TLSCert == "" && !cfg.Plaintext
	dir, tokenFile := cfg.Data, cfg.TokenFile
	if cfg.Memory && (ownToken || ownTLS) {
		if dir, err = os.MkdirTemp("", "weir-"); err != nil {
			return sec, err
		}
		sec.scratch = dir
		log.Warn("weir has no directory, so the credentials that it makes last only until it stops; to keep them, give --token-file and --tls-cert")
	}
	if sec.tokens = cfg.Tokens; ownToken {
		tokenFile = filepath.Join(dir, tokenName)
	}
	if tokenFile != "" {
		token, err := adminToken(tokenFile, key, log)
		if err != nil {
			return sec, err
		}
		sec.tokens, sec.access.TokenFile = append(slices.Clip(sec.tokens), token), absolute(tokenFile)
		log.Info("weir takes the admin token in a file", "token_file", sec.access.TokenFile)
	}
	switch {
	case cfg.TLSCert != "":
		cert, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
		if err != nil {
			return sec, fmt.Errorf("tls-cert and tls-key must name the PEM files of a certificate and its key: %w", err)
		}
		sec.tls = &tls.Config{Certificates: []tls.Certificate{cert}}
	case ownTLS:
		names := ownNames(cfg, sockets)
		cert, err := ownCertificate(dir, names, key, log)
		if err != nil {
			return sec, err
		}
		sec.tls, sec.access.CAFile = &tls.Config{Certificates: []tls.Certificate{*cert}}, absolute(filepath.Join(dir, caCertName))
		log.Info("weir signs its own certificate, so give clients a copy of a file", "ca_file", sec.access.CAFile, "names", names)
	case exposed:
		log.Warn("weir serves other machines without TLS, so the network can read tokens and messages")
	}
	sec.access.URL, sec.access.NeedsToken = urlOf(sockets[0].Addr(), sec.tls != nil), len(sec.tokens) > 0
	return sec, nil
}

// urlOf is how this machine reaches an address.
func urlOf(addr net.Addr, secure bool) string {
	host, port, _ := net.SplitHostPort(addr.String()) // It is a TCP address.
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}
