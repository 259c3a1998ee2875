package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func syncData(f *os.File) error {
	return control(f, "fdatasync", unix.Fdatasync)
}

func reserve(f *os.File, size int64) error {
	return control(f, "fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
}

func dropCache(f *os.File) {
	_ = control(f, "fadvise", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

// control makes a system call on f, which cannot be closed meanwhile.
func control(f *os.File, op string, call func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
	})
	if closed != nil {
		err = os.ErrClosed
	}
	return pathError(op, f.Name(), err)
}

// blockSize is the unit of a volume's block counts.
func blockSize(st *unix.Statfs_t) int64 {
	return int64(st.Frsize) //nolint:unconvert // 32 bits on some processors.
}
