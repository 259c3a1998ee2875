package nodetest

import (
	"context"
	"net"
)

// CutOff holds back all bytes between the member and the others until Mend, and tells neither. Clients still reach it.
func (m *Member) CutOff() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.thawed == nil {
		m.thawed = make(chan struct{})
	}
}

// Mend delivers what was held back, however late.
func (m *Member) Mend() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.thawed != nil {
		close(m.thawed)
		m.thawed = nil
	}
}

func (m *Member) cutOff() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.thawed
}

// dial connects the member to another.
func (m *Member) dial(ctx context.Context, network, address string) (net.Conn, error) {
	to, err := m.cluster.at(address)
	if err != nil {
		return nil, err
	}
	far, err := to.port.Dial(ctx, network, address)
	if err != nil || to == m {
		return far, err
	}
	near, middle := net.Pipe()
	go carry(middle, far, m, to)
	go carry(far, middle, m, to)
	return near, nil
}

// carry passes on bytes, and then their end, while none of ends is cut off.
func carry(from, to net.Conn, ends ...*Member) {
	defer func() { _, _ = from.Close(), to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		for _, m := range ends {
			if thawed := m.cutOff(); thawed != nil {
				<-thawed
			}
		}
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
