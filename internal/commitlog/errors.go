package commitlog

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
)

// Besides these, errors match api.ErrCorrupt, api.ErrClosed, api.ErrInvalid,
// api.ErrTooLarge or the disk's own error.
var (
	// ErrRemoved means that a segment is not part of the log.
	ErrRemoved = errors.New("segment removed")
	// ErrNotWritten means that the disk had no room for a frame. None of it was
	// written, and the log can still be used. It comes with disk.ErrNoSpace.
	ErrNotWritten = errors.New("nothing was written")
	// ErrNewerFormat means that a later release wrote the log. It comes with api.ErrInvalid.
	ErrNewerFormat = errors.New("written by a newer release of weir")
)

var (
	errClosed       = fmt.Errorf("%w: the log is closed", api.ErrClosed)
	errNotRecovered = fmt.Errorf("%w: the log must be recovered before it is changed", api.ErrInvalid)
)

// corrupt reports damage to a file. The description follows the file's name.
func corrupt(path, format string, args ...any) error {
	return fmt.Errorf("%w: %s %s (restore a backup or run weir repair)", api.ErrCorrupt, path, fmt.Sprintf(format, args...))
}

// newerFormat reports that a file holds something this release does not know.
func newerFormat(path, what string) error {
	return fmt.Errorf("%w: %s was %w: it has %s, and this release reads format version %d (upgrade weir)",
		api.ErrInvalid, path, ErrNewerFormat, what, FormatVersion)
}
