package serve

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/peer"
)

const (
	authorityYears = 10
	// clockSlack lets a client whose clock is behind trust a new certificate.
	clockSlack = 24 * time.Hour
)

// A cluster's nodes share no clock and may be made years apart, so its certificate has fixed dates.
var (
	clusterAuthorityFrom  = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	clusterAuthorityUntil = clusterAuthorityFrom.AddDate(100, 0, 0)
)

// ownCertificate makes a certificate for names, signed by the self-signed one in
// dir, which it first makes if there is none. Clients trust that one, so their copy
// stays good when the server's names and addresses change.
func ownCertificate(dir string, names []string, shared *peer.Key, log *slog.Logger) (*tls.Certificate, error) {
	certFile, keyFile := filepath.Join(dir, caCertName), filepath.Join(dir, caKeyName)
	freshDER, freshKey, err := newAuthority(shared)
	if err != nil {
		return nil, err
	}
	if !exists(certFile) {
		if err := writePair(certFile, keyFile, freshDER, freshKey); err != nil {
			return nil, fmt.Errorf("a certificate cannot be stored: %w", err)
		}
	}
	ca, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err == nil && time.Now().After(ca.Leaf.NotAfter) {
		err = fmt.Errorf("it expired on %s", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w; delete it to have a new one made, and give that to the clients", certFile, err)
	}
	if shared != nil && !freshKey.Equal(ca.PrivateKey) {
		log.Warn("weir keeps a certificate that the cluster's secret did not make, so see that every node has the same files", "ca_file", absolute(certFile), "key_file", absolute(keyFile))
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "weir server"}, NotBefore: ca.Leaf.NotBefore, NotAfter: ca.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, key.Public(), ca.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// newAuthority returns a self-signed certificate and its key. Nodes with the same cluster's key make the same bytes.
func newAuthority(shared *peer.Key) (certDER []byte, key *ecdsa.PrivateKey, err error) {
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign}
	random := rand.Reader
	// A client may trust several servers, and tells their certificates apart by name.
	if shared == nil {
		ca.Subject.CommonName = "weir " + rand.Text()[:8]
		ca.NotBefore, ca.NotAfter = time.Now().Add(-clockSlack), time.Now().AddDate(authorityYears, 0, 0)
		key, err = ecdsa.GenerateKey(elliptic.P256(), random)
	} else {
		ca.Subject.CommonName, ca.SerialNumber = fmt.Sprintf("weir cluster %x", shared.Derive("authority name")[:4]), big.NewInt(1)
		ca.NotBefore, ca.NotAfter = clusterAuthorityFrom, clusterAuthorityUntil
		key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), shared.Derive("authority key"))
		random = nil // So that it signs by RFC 6979.
	}
	if err != nil {
		return nil, nil, err
	}
	certDER, err = x509.CreateCertificate(random, ca, ca, key.Public(), key)
	return certDER, key, err
}

func writePair(certFile, keyFile string, certDER []byte, key crypto.PrivateKey) error {
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	// The key goes first, so that a crash cannot leave a certificate without it.
	if err := writeFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600); err != nil {
		return err
	}
	return writeFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o644)
}

// ownNames lists the names that the server is given, and those by which this machine knows itself.
func ownNames(cfg *config.Config, sockets []net.Listener) []string {
	names := append([]string{"localhost", "127.0.0.1", "::1"}, cfg.Hosts...)
	if host, err := os.Hostname(); err == nil {
		names = append(names, host)
	}
	addrs := slices.Concat(cfg.Listen, cfg.Cluster) // A node does not yet know which of those is its own.
	for _, socket := range sockets {
		addrs = append(addrs, socket.Addr().String())
	}
	for _, addr := range addrs {
		host, _, _ := net.SplitHostPort(addr) // It has been checked.
		names = append(names, host)
	}
	interfaces, _ := net.InterfaceAddrs() // Without them, the other names still serve.
	for _, addr := range interfaces {
		if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			names = append(names, network.IP.String())
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return name == "" || net.ParseIP(name).IsUnspecified() || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII || r == '%' })
	})
}
