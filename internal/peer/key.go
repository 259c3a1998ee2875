package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	minSecretLength = 16
	// Anyone who can reach a node can learn its public key, and then try secrets at
	// leisure, so each try is made slow. The salt is fixed, since nodes share nothing else.
	stretchRounds = 600_000
	stretchSalt   = "weir cluster secret 1"
	keyBytes      = 32
)

// ErrWrongSecret is the failure to connect to a node that has another secret.
var ErrWrongSecret = errors.New("it has a different cluster secret")

// CheckSecret refuses a secret that is too easily guessed, and does not repeat it.
func CheckSecret(secret string) error {
	if n := utf8.RuneCountInString(secret); n < minSecretLength {
		return fmt.Errorf("it has %d characters and needs %d or more, such as openssl rand -hex 32 prints", n, minSecretLength)
	}
	return nil
}

// A Key is what the nodes of one cluster know each other by.
type Key struct {
	stretched []byte
	private   ed25519.PrivateKey
	// certificate only carries the public key. Its names and dates mean nothing.
	certificate []byte
}

// NewKey takes about a tenth of a second.
func NewKey(secret string) (k *Key, err error) {
	if err := CheckSecret(secret); err != nil {
		return nil, fmt.Errorf("the cluster secret: %w", err)
	}
	k = &Key{}
	if k.stretched, err = pbkdf2.Key(sha256.New, secret, []byte(stretchSalt), stretchRounds, keyBytes); err != nil {
		return nil, err
	}
	k.private = ed25519.NewKeyFromSeed(k.Derive("peer key"))
	blank := &x509.Certificate{}
	k.certificate, err = x509.CreateCertificate(rand.Reader, blank, blank, k.private.Public(), k.private)
	return k, err
}

// Derive returns 32 bytes that are the same on every node, and that say nothing of those for another purpose.
func (k *Key) Derive(purpose string) []byte {
	derived, _ := hkdf.Expand(sha256.New, k.stretched, purpose, keyBytes) // It fails only for a far greater length.
	return derived
}

// String leaves out the key.
func (*Key) String() string { return "a cluster's key" }

// tlsConfig is for either end. TLS proves that the other holds the key in its certificate, which must be ours.
func (k *Key) tlsConfig(protocols ...string) *tls.Config {
	public := k.private.Public().(ed25519.PublicKey)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{k.certificate}, PrivateKey: k.private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // There is no chain and no name. VerifyConnection takes their place.
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
	}
}
