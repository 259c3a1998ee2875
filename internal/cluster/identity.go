package cluster

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// identity is the node's file. It belongs to the replica while there is one, and otherwise to the Node.
type identity struct {
	datadir.Node
	fs     disk.FS
	dir    string
	exists bool
}

// readIdentity takes a damaged file for that of a node with no right to its log, and says so.
func readIdentity(fsys disk.FS, dir string) (id *identity, damage, err error) {
	id = &identity{fs: fsys, dir: dir, exists: true}
	switch node, err := datadir.ReadNode(fsys, dir); {
	case err == nil:
		// The last process may have died between replacing the file and syncing its name.
		if id.Node, err = *node, fsys.SyncDir(dir); err != nil {
			return nil, nil, err
		}
	case errors.Is(err, fs.ErrNotExist):
		id.exists = false
	case errors.Is(err, api.ErrCorrupt):
		damage = err
	default:
		return nil, nil, err
	}
	return id, damage, nil
}

func (id *identity) store(next datadir.Node) error {
	err := next.Write(id.fs, id.dir)
	if err == nil {
		id.Node, id.exists = next, true
	}
	return err
}

// promise records a term, and any vote in it.
func (id *identity) promise(term, vote uint64) error {
	next := id.Node
	if next.Term, next.Vote = term, vote; term == id.Term && vote == id.Vote {
		return nil
	}
	return id.storeRunning(next)
}

// remember records that an entry which changes the members is committed.
func (id *identity) remember(index uint64) error {
	next := id.Node
	if next.Committed = index; index <= id.Committed {
		return nil
	}
	return id.storeRunning(next)
}

// storeRunning words a full disk so that the broker waits for room.
func (id *identity) storeRunning(next datadir.Node) error {
	err := id.store(next)
	if errors.Is(err, disk.ErrNoSpace) {
		return fmt.Errorf("%w: %w", commitlog.ErrNotWritten, err)
	}
	return err
}

// renounce makes sure that the node never votes with its present log again.
func (id *identity) renounce() error {
	if id.ID == 0 {
		return nil
	}
	return id.store(datadir.Node{Cluster: id.Cluster})
}

// install puts a verified copy in the place of the node's data, as the node that next describes.
func (id *identity) install(next datadir.Node) error {
	next.Installing = true
	if err := id.store(next); err != nil {
		return err
	}
	return id.finishInstalling()
}

func (id *identity) finishInstalling() error {
	if !id.Installing {
		return nil
	}
	if err := (backup.Incoming{FS: id.fs, Dir: id.dir}).Install(); err != nil {
		return err
	}
	next := id.Node
	next.Installing = false
	return id.store(next)
}

// Detach makes the directory of a stopped member a single node's again. It then
// has all that the node had been sent, which may be less than the cluster confirmed.
func Detach(fsys disk.FS, dir string) (err error) {
	if member, err := datadir.Has(fsys, dir, datadir.NodeName); err != nil {
		return err
	} else if !member {
		return fmt.Errorf("%w: %s does not belong to a node of a cluster", api.ErrInvalid, dir)
	}
	lock, err := datadir.Lock(fsys, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	id, _, err := readIdentity(fsys, dir)
	if err != nil {
		return err
	}
	if err := id.finishInstalling(); err != nil {
		return err
	}
	if err := (backup.Incoming{FS: fsys, Dir: dir}).Discard(); err != nil {
		return err
	}
	return datadir.RemoveNode(fsys, dir)
}
