package disk

import (
	"errors"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// withFailingCall runs do on a thread of its own, on which the kernel answers one system call with errno.
func withFailingCall(t *testing.T, call uint32, errno unix.Errno, do func() error) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // The call's number.
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	var refusal error
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread and its filter end here.
		refusal = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, failed := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); failed != 0 {
			refusal = failed
		}
		result <- do()
	}()
	err := <-result
	if refusal != nil {
		t.Skipf("this system has no seccomp filters: %v", refusal)
	}
	return err
}

// Every other test of a sync runs on a Mem, and would pass if the real one did nothing.
func TestSyncsReachTheKernel(t *testing.T) {
	dir := t.TempDir()
	file, err := OS.Open(filepath.Join(dir, "file"), Create)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	syncDir := func() error { return OS.SyncDir(dir) }
	for name, c := range map[string]struct {
		sync  func() error
		call  uint32
		errno unix.Errno
		want  error
	}{
		"file":                          {file.Sync, unix.SYS_FDATASYNC, unix.EIO, unix.EIO},
		"file over its quota":           {file.Sync, unix.SYS_FDATASYNC, unix.EDQUOT, ErrNoSpace},
		"file that cannot be synced":    {file.Sync, unix.SYS_FDATASYNC, unix.EINVAL, unix.EINVAL},
		"directory":                     {syncDir, unix.SYS_FSYNC, unix.EIO, unix.EIO},
		"directory over its quota":      {syncDir, unix.SYS_FSYNC, unix.EDQUOT, ErrNoSpace},
		"volume with no directory sync": {syncDir, unix.SYS_FSYNC, unix.EINVAL, nil},
	} {
		if err := withFailingCall(t, c.call, c.errno, c.sync); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
