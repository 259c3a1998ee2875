package httpapi

import (
	"errors"
	"net/http"

	"connectrpc.com/connect/v2/connecthttp"

	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/wire"
)

// Refuse answers a request that is not served, in its own protocol.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	guard.Brief(w, r)
	if errors.Is(err, wire.ErrUnauthenticated) {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if guard.IsRPC(r) {
		_ = connecthttp.NewErrorWriter().Write(w, r, wire.ToRPC(err)) // It fails only if the client has gone.
	} else {
		WriteError(w, err)
	}
}
