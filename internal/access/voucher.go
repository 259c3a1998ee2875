package access

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/weirmq/weir/internal/api"
)

// A Voucher is a caller's rights, as the node of a cluster that admitted the caller
// tells them to the leader. It fits in a header, and is believed only from a node.
type Voucher string

// Voucher is for every right if g is nil.
func (g *Grants) Voucher() Voucher {
	text, _ := json.Marshal(g) // Strings always encode.
	return Voucher(base64.RawURLEncoding.EncodeToString(text))
}

// Grants is nil for every right.
func (v Voucher) Grants() (g *Grants, err error) {
	text, err := base64.RawURLEncoding.DecodeString(string(v))
	if err != nil || json.Unmarshal(text, &g) != nil {
		return nil, fmt.Errorf("%w: the node that passed the request on did not say what its caller may do", api.ErrDenied)
	}
	return g, nil
}

type voucherKey struct{}

// Vouch marks the context of a request that a node has admitted already.
func Vouch(ctx context.Context, v Voucher) context.Context {
	return context.WithValue(ctx, voucherKey{}, v)
}

// Vouched returns what Vouch was given.
func Vouched(ctx context.Context) (Voucher, bool) {
	v, ok := ctx.Value(voucherKey{}).(Voucher)
	return v, ok
}
