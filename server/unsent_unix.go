//go:build linux || darwin

package server

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxUnsentBytes = 256 << 10

// limitUnsent keeps the kernel from taking megabytes for a client that does not
// read. Unlike a small send buffer, it does not slow a distant one that does.
func limitUnsent(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil { // The connection works without it.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}
}
