package commitlog

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/weirmq/weir/internal/disk"
)

// maxTornFiles is how many torn tails are kept.
const maxTornFiles = 8

// isTornName matches segment-offset-copy.torn. Such names sort oldest first.
var isTornName = regexp.MustCompile(`^\d{16}-\d{12}-\d{4}\.torn$`).MatchString

// cutTail deals with whatever follows the active segment's last good frame, which ends at end.
func (l *Log) cutTail(s *scanner, end int64) error {
	written, err := s.writtenEnd(end)
	if err != nil || written == end {
		return err
	}
	at := Position{s.number, end}
	if synced, err := s.syncedPast(end, written); err != nil {
		return err
	} else if synced > end {
		return l.damagedFrame(at)
	}

	saved, err := l.setAside(at, io.NewSectionReader(s.file, end, written-end))
	if errors.Is(err, disk.ErrNoSpace) {
		saved = "nowhere, because the disk is full"
	} else if err != nil {
		return err
	}
	l.logger.Warn("cutting a torn tail from the log: nothing shows that it was ever synced",
		"file", l.Path(s.number), "offset", end, "bytes", written-end, "saved", saved)
	return erase(s.file, end, written)
}

// erase durably zeroes [start, end), so that no old frame there can come back
// to life behind new ones. Truncating would give up space that a full disk may
// not return, and would look like a file cut short.
func erase(file disk.File, start, end int64) error {
	zeros := make([]byte, min(windowBytes, end-start))
	for ; start < end; start += windowBytes {
		if _, err := file.WriteAt(zeros[:min(windowBytes, end-start)], start); err != nil {
			return err
		}
	}
	return file.Sync()
}

// setAside copies a torn tail to a file of its own, and deletes the oldest such files.
func (l *Log) setAside(at Position, tail io.Reader) (path string, err error) {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return "", err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isTornName(name) })
	path = filepath.Join(l.dir, tornName(at, names))
	if err := l.copyTo(path, tail); err != nil {
		_ = l.fs.Remove(path) // It may not exist.
		return "", err
	}
	for _, name := range names[:max(0, len(names)+1-maxTornFiles)] {
		if err := l.fs.Remove(filepath.Join(l.dir, name)); err != nil {
			l.logger.Warn("could not delete an old torn tail", "err", err)
		}
	}
	return path, l.fs.SyncDir(l.dir)
}

// tornName returns a name that sorts after those taken for the same position.
func tornName(at Position, taken []string) string {
	prefix := fmt.Sprintf("%016d-%012d-", at.Segment, at.Offset)
	last := 0
	for _, name := range taken {
		_, _ = fmt.Sscanf(name, prefix+"%d.torn", &last) // Other positions do not match.
	}
	return fmt.Sprintf("%s%04d.torn", prefix, min(last+1, 9999))
}

func (l *Log) copyTo(path string, r io.Reader) error {
	file, err := l.fs.Open(path, disk.Create)
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.NewOffsetWriter(file, 0), r); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
