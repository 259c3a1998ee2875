//go:build darwin || freebsd

package disk

import "golang.org/x/sys/unix"

// blockSize is the unit of a volume's block counts.
func blockSize(st *unix.Statfs_t) int64 { return int64(st.Bsize) }
