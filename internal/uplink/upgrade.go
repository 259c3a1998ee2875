package uplink

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Each message of a Connect stream follows a byte of flags, and its length as a big-endian u32.
const (
	prefixBytes = 5
	endOfStream = 0b10
	// maxResponseBytes only keeps a length that is nonsense from being allocated.
	maxResponseBytes = 1 << 30
	maxKeptBytes     = 2 << 20
)

// errNoUpgrade says that the server, or something in front of it, has only HTTP/2 to offer.
var errNoUpgrade = errors.New("it did not upgrade the connection")

// upgrade opens a session on an HTTP/1.1 connection of its own.
func (c *conn) upgrade() (session, error) {
	url := c.server.JoinPath(weirv1.LinkSessionProcedure).String()
	req, err := http.NewRequestWithContext(c.ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", wire.UpgradeProtocol)
	req.Header.Set("Content-Type", "application/json") // So that a refusal is.
	res, err := c.roundTrip(req)
	if err != nil {
		return nil, err
	}
	if stream, ok := res.Body.(io.Writer); ok && res.StatusCode == http.StatusSwitchingProtocols {
		c.standing = standingIn(res.Header)
		return &upgraded{in: bufio.NewReaderSize(&heardBody{res.Body, c}, 64<<10), out: stream}, nil
	}
	defer func() { _ = res.Body.Close() }()
	var refusal struct{ Code, Message string }
	if json.NewDecoder(io.LimitReader(res.Body, 64<<10)).Decode(&refusal) == nil {
		switch refusal.Code {
		case "unauthenticated", "permission_denied":
			return nil, wire.DecodeError(&weirv1.Error{Codes: []string{"denied"}, Message: refusal.Message})
		case "unavailable":
			return nil, wire.DecodeError(&weirv1.Error{Codes: []string{"unavailable"}, Message: refusal.Message})
		}
	}
	return nil, fmt.Errorf("%w: %s", errNoUpgrade, res.Status)
}

// upgraded is a session that takes one system call each way for a frame.
type upgraded struct {
	in             *bufio.Reader
	out            io.Writer
	sent, received []byte
}

func (u *upgraded) Send(req *weirv1.SessionRequest) error {
	b, err := proto.MarshalOptions{}.MarshalAppend(append(u.sent[:0], make([]byte, prefixBytes)...), req)
	if err != nil {
		return err
	}
	if binary.BigEndian.PutUint32(b[1:], uint32(len(b)-prefixBytes)); cap(b) <= maxKeptBytes {
		u.sent = b
	}
	if _, err := u.out.Write(b); err != nil {
		return io.EOF // As from Connect: Receive has the cause.
	}
	return nil
}

func (u *upgraded) Receive() (*weirv1.SessionResponse, error) {
	prefix, err := u.in.Peek(prefixBytes)
	if err != nil {
		return nil, err
	}
	flags, size := prefix[0], prefixBytes+int64(binary.BigEndian.Uint32(prefix[1:]))
	if flags&^endOfStream != 0 || size > maxResponseBytes {
		return nil, errors.New("it refused the session, or is no weir server")
	}
	b := u.received
	if int64(cap(b)) < size {
		if b = make([]byte, size); size <= maxKeptBytes {
			u.received = b
		}
	}
	if _, err := io.ReadFull(u.in, b[:size]); err != nil {
		return nil, err
	}
	if b = b[prefixBytes:size]; flags == endOfStream {
		var end struct{ Error struct{ Message string } }
		if json.Unmarshal(b, &end) == nil && end.Error.Message != "" {
			return nil, errors.New(end.Error.Message)
		}
		return nil, io.EOF
	}
	res := &weirv1.SessionResponse{}
	return res, proto.Unmarshal(b, res)
}
