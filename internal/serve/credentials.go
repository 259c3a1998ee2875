package serve

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/internal/secret"
	"github.com/weirmq/weir/server"
)

// The files that a server makes for itself. The broker and its tools leave them alone.
const (
	tokenName  = "admin.token"
	caCertName = "ca.crt"
	caKeyName  = "ca.key"
)

// adminToken reads the token in a file, which it first makes if there is none.
// Nodes with the same key make the same token.
func adminToken(path string, key *peer.Key, log *slog.Logger) (server.Token, error) {
	fresh := "weir_" + rand.Text()
	if key != nil {
		fresh = "weir_" + base32.StdEncoding.EncodeToString(key.Derive("admin token")[:20])
	}
	if !exists(path) {
		if err := writeFile(path, []byte(fresh+"\n"), 0o600); err != nil {
			return server.Token{}, fmt.Errorf("the admin token cannot be stored: %w", err)
		}
	}
	text, err := secret.ReadFile(path)
	if err = cmp.Or(err, config.CheckSecret(text)); err != nil {
		return server.Token{}, fmt.Errorf("the admin token in %s: %w; delete the file to have a new one made", path, err)
	}
	if key != nil && text != fresh && filepath.Base(path) == tokenName {
		log.Warn("weir keeps an admin token that the cluster's secret did not make, so see that every node has the same file", "token_file", absolute(path))
	}
	return server.Token{Name: tokenName, Secret: text, Admin: []string{"*"}}, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// writeFile makes a file durably, and under its name only once it is whole.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := disk.MkdirAll(disk.OS, filepath.Dir(path)); err != nil {
		return err
	}
	temp := disk.TempName(path) // Only its owner can read it at first.
	return disk.WriteVia(disk.OS, temp, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return cmp.Or(err, os.Chmod(temp, mode))
	})
}
