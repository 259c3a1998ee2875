package salvage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/weirmq/weir/internal/disk"
)

// lossFile is the whole list of what a repair lost, however long: a line of
// tab-separated values for each run of messages. Names hold no tabs.
type lossFile struct {
	file  disk.File
	at    *io.OffsetWriter
	w     *bufio.Writer
	fault *Fault // Of run.
	run   Messages
}

func createLossFile(fsys disk.FS, path string) (*lossFile, error) {
	file, err := fsys.Open(path, disk.Create)
	return &lossFile{file: file}, err
}

// restart empties the list, and returns the function that adds to it.
func (l *lossFile) restart() func(*Fault, Messages) {
	l.at = io.NewOffsetWriter(l.file, 0)
	l.w, l.fault = bufio.NewWriter(l.at), nil
	_, _ = l.w.WriteString("file\toffset\ttopic\tfirst_id\tlast_id\n") // Flush reports any error.
	return func(f *Fault, m Messages) {
		if f != l.fault || m.Topic != l.run.Topic || m.Topic == "" || m.First != l.run.Last+1 {
			l.endRun()
			l.fault, l.run = f, m
		}
		l.run.Last = m.Last
	}
}

func (l *lossFile) endRun() {
	if l.fault != nil {
		_, _ = fmt.Fprintf(l.w, "%s\t%d\t%s\t%d\t%d\n", filepath.Base(l.fault.File), l.fault.Offset, l.run.Topic, l.run.First, l.run.Last)
	}
}

func (l *lossFile) close() (err error) {
	if l.w != nil {
		l.endRun()
		err = l.w.Flush()
		size, _ := l.at.Seek(0, io.SeekCurrent) // It cannot fail.
		err = errors.Join(err, l.file.Truncate(size), l.file.Sync())
	}
	return errors.Join(err, l.file.Close())
}
