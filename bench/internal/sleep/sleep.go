// Package sleep waits more precisely than package time.
package sleep

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Until is precise to tens of microseconds, where time.Sleep rounds up to
// about a millisecond. It lifts the thread's 50 µs timer slack while it sleeps.
func Until(t time.Time) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setTimerSlack(1)
	defer setTimerSlack(0) // Back to the default.
	for d := time.Until(t); d > 0; d = time.Until(t) {
		ts := unix.NsecToTimespec(int64(d))
		_ = unix.Nanosleep(&ts, nil) // A signal may cut it short.
	}
}

func setTimerSlack(nanoseconds uintptr) {
	unix.RawSyscallNoError(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, nanoseconds, 0)
}
