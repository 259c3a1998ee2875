package node

import (
	"net/http"
	"strings"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

// These pass only between nodes. A header that began with Weir- would be taken for an option of the request.
const (
	voucherHeader = "Relay-Voucher"
	// misdirectedHeader marks the refusal of a node that does not lead, and so has done nothing.
	misdirectedHeader = "Relay-Misdirected"
)

// everyRight is the voucher of a server with no tokens, and of a node's own work.
var everyRight = (*access.Grants)(nil).Voucher()

// A door admits clients as a server.Server with the same Config does.
type door struct {
	*guard.Door
	vouchers map[*access.Grants]access.Voucher
}

func newDoor(cfg server.Config) (_ *door, err error) {
	keys := &access.Keyring{}
	for _, t := range cfg.Tokens {
		if err := keys.Add(t.Secret, access.Grants{Name: t.Name, Publish: t.Publish, Consume: t.Consume, Read: t.Read, Admin: t.Admin}); err != nil {
			return nil, err
		}
	}
	d := &door{vouchers: map[*access.Grants]access.Voucher{nil: everyRight}}
	for _, grants := range keys.All() {
		d.vouchers[grants] = grants.Voucher()
	}
	d.Door, err = guard.NewDoor(keys, cfg.Hosts, cfg.Plaintext)
	return d, err
}

func isSession(r *http.Request) bool { return r.URL.Path == weirv1.LinkSessionProcedure }

// ServeHTTP implements http.Handler.
func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := n.way.Load()
	now.announce(w.Header(), r)
	switch {
	case guard.IsProbe(r):
		guard.ServeProbe(w, r, n.Ready)
	case strings.HasPrefix(r.URL.Path, "/weir.v1.Cluster/"):
		n.local.ServeHTTP(w, r)
	case now.term != nil:
		now.term.ServeHTTP(w, r)
	default:
		if err := n.serveElsewhere(w, r); err != nil {
			n.way.Load().announce(w.Header(), r)
			httpapi.Refuse(w, r, err)
		}
	}
}

// announce tells a client that can follow the leader where that is.
func (w *way) announce(h http.Header, r *http.Request) {
	if !isSession(r) && r.URL.Path != wire.ReadyPath {
		return
	}
	for name, address := range map[string]string{wire.NodeHeader: w.self, wire.LeaderHeader: w.leaderAddress} {
		if h.Del(name); address != "" {
			h.Set(name, address)
		}
	}
}

// serveElsewhere relays a request, or serves it here if this node comes to lead while it waits.
func (n *Node) serveElsewhere(w http.ResponseWriter, r *http.Request) error {
	grants, err := n.door.Admit(r)
	if err != nil {
		return err
	}
	p, err := n.relay.begin(w, r, n.door.vouchers[grants])
	if err != nil {
		return err
	}
	defer p.end()
	var term *server.Server
	found := n.seek(p.ctx, func(now *way) (done bool) {
		now.announce(w.Header(), r)
		if term = now.term; now.leader != nil {
			done, err = p.send(now.leader)
		}
		return done || term != nil
	})
	switch {
	case term != nil:
		p.end() // The term has its own bounds.
		term.ServeHTTP(w, p.request())
		return nil
	case found:
		return err
	case p.ctx.Err() != nil:
		return guard.ErrStopping // Or else the client has left.
	case err != nil && n.member.View().GetProblem() == "":
		return err
	}
	return n.unavailable()
}

// serveLanes serves other nodes. Their requests go no further, so none can go round in a circle.
func (n *Node) serveLanes() error {
	for lane, voucherOf := range map[peer.Lane]func(*http.Request) access.Voucher{
		peer.Own:     func(*http.Request) access.Voucher { return everyRight },
		peer.Relayed: func(r *http.Request) access.Voucher { return access.Voucher(r.Header.Get(voucherHeader)) },
	} {
		l, err := server.Serve(n.cfg.Network.Listener(lane), nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n.serveNode(w, r.WithContext(access.Vouch(r.Context(), voucherOf(r))))
		}), server.Config{Limits: server.Limits{Connections: n.relay.limit + spareConnections}, Logger: n.log})
		if err != nil {
			return err
		}
		n.lanes = append(n.lanes, l)
	}
	return nil
}

// spareConnections are for those that other nodes keep idle, so that it is the limit on streams that refuses.
const spareConnections = 1024

func (n *Node) serveNode(w http.ResponseWriter, r *http.Request) {
	var term *server.Server
	n.seek(r.Context(), func(now *way) bool {
		term = now.term
		return term != nil || now.leaderAddress != now.self || now.self == ""
	})
	if term == nil {
		w.Header().Set(misdirectedHeader, "1")
		httpapi.Refuse(w, r, n.unavailable())
		return
	}
	term.ServeHTTP(w, r)
}
