package serve

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/disk"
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
func adminToken(path string) (server.Token, error) {
	if !exists(path) {
		if err := writeFile(path, []byte("weir_"+rand.Text()+"\n"), 0o600); err != nil {
			return server.Token{}, fmt.Errorf("the admin token cannot be stored: %w", err)
		}
	}
	text, err := secret.ReadFile(path)
	if err = cmp.Or(err, config.CheckSecret(text)); err != nil {
		return server.Token{}, fmt.Errorf("the admin token in %s: %w; delete the file to have a new one made", path, err)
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
