package disk

import (
	"errors"
	"syscall"
)

var (
	// ErrNoSpace means that the volume is full or a quota is used up.
	ErrNoSpace error = syscall.ENOSPC
	// ErrLocked means that someone else holds the lock.
	ErrLocked = errors.New("already locked")
)
