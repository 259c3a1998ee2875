package amqp

import (
	"context"
	"errors"
	"strings"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
)

// codes has the most telling first. Each call knows for itself what ErrLocked means.
var codes = []struct {
	sentinel error
	code     frame.Code
}{
	{api.ErrOutcomeUnknown, frame.InternalError}, {api.ErrDenied, frame.AccessRefused}, {api.ErrNotFound, frame.NotFound},
	{api.ErrInvalid, frame.PreconditionFailed}, {api.ErrTooLarge, frame.PreconditionFailed}, {api.ErrLocked, frame.PreconditionFailed},
	{api.ErrFull, frame.PreconditionFailed}, {api.ErrLeaseLost, frame.PreconditionFailed},
	{api.ErrClosed, frame.ConnectionForced}, {api.ErrUnavailable, frame.ConnectionForced}, {context.Canceled, frame.ConnectionForced},
}

// replyFor gives any error a reply code.
func replyFor(err error) *frame.Error {
	if reply, ok := errors.AsType[*frame.Error](err); ok {
		return reply
	}
	reply := &frame.Error{Code: frame.InternalError, Detail: strings.TrimPrefix(err.Error(), "weir: ")}
	for _, c := range codes {
		if errors.Is(err, c.sentinel) {
			reply.Code = c.code
			break
		}
	}
	return reply
}

func (c *conn) notFound(kind, full string) error {
	return frame.NotFound.Errorf("no %s", c.host.describe(kind, full))
}

func (c *conn) denied(right, kind, full string) error {
	return frame.AccessRefused.Errorf("access to %s refused: the token '%s' lacks '%s' on '%s'", c.host.describe(kind, full), c.grants.Name, right, full)
}

func (c *conn) inequivalent(argument, kind, full string) error {
	return frame.PreconditionFailed.Errorf("inequivalent arg '%s' for %s", argument, c.host.describe(kind, full))
}
