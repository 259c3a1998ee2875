package datadir

import (
	"fmt"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logpb"
)

// nodeMagic ends in the format's version.
const nodeMagic = "weir.who\x01"

// Node is who a member of a cluster is, and what it has promised in elections.
type Node struct {
	Cluster uint64
	// ID is zero once the node has no right to its log, and must join again.
	ID         uint64
	Term, Vote uint64
	// Committed is the last entry that changed the members, which a crash must not put in doubt again.
	Committed uint64
	// Installing says that a whole copy is taking the place of the node's data.
	Installing bool
	// Founding is the first members, on the node that founded the cluster.
	Founding *logpb.Members
}

// Write replaces the file in dir durably.
//
//	magic | version | cluster | ID | term | vote | committed | installing | founding members | CRC32C
func (n *Node) Write(fsys disk.FS, dir string) error {
	founding, err := proto.Marshal(n.Founding)
	if err != nil {
		return err
	}
	w := codec.Writer(nodeMagic)
	w.Fixed(n.Cluster)
	w.Fixed(n.ID)
	w.Uint(n.Term)
	w.Fixed(n.Vote)
	w.Uint(n.Committed)
	w.Bool(n.Installing)
	w.Bytes(founding)
	return writeChecked(fsys, filepath.Join(dir, NodeName), w)
}

// ReadNode reads what Write wrote. Damage gives api.ErrCorrupt.
func ReadNode(fsys disk.FS, dir string) (*Node, error) {
	return readChecked(fsys, filepath.Join(dir, NodeName), nodeMagic, decodeNode)
}

func decodeNode(b []byte) (*Node, bool) {
	r := codec.NewReader(b)
	n := &Node{Cluster: r.Fixed(), ID: r.Fixed(), Term: r.Uint(), Vote: r.Fixed(), Committed: r.Uint(), Installing: r.Bool(), Founding: &logpb.Members{}}
	return n, proto.Unmarshal(r.Bytes(), n.Founding) == nil && !r.Failed()
}

// RemoveNode deletes the file durably.
func RemoveNode(fsys disk.FS, dir string) error {
	if err := fsys.Remove(filepath.Join(dir, NodeName)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// CheckAlone refuses the directory of a member of a cluster, which nothing but the cluster may change.
func CheckAlone(fsys disk.FS, dir string) error {
	member, err := Has(fsys, dir, NodeName)
	if member {
		return fmt.Errorf("%w: %s belongs to a node of a cluster; run weir serve with --cluster, which also rebuilds it if it is damaged, "+
			"or run weir cluster detach if the cluster is gone for good", api.ErrInvalid, dir)
	}
	return err
}
