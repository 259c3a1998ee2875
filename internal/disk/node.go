package disk

// node is a file or a directory of a Mem.
type node struct {
	content
	refs   int // Names and open handles. A file counts against capacity while it has any.
	locked bool

	entries map[string]*node // Nil for a file.
	synced  map[string]*node // The entries as of the last SyncDir.
	edits   []edit           // What was done to them since.
}

// edit points a name at a node, or removes it if the node is nil.
type edit struct {
	call uint64 // The two edits of a rename share this, and so share their fate.
	name string
	node *node
}

func newFile() *node { return &node{content: content{cut: never}} }

func newDir() *node { return &node{entries: map[string]*node{}, synced: map[string]*node{}} }

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) syncDir() {
	for _, e := range n.edits {
		e.apply(n.synced)
	}
	n.edits = nil
}

func (e edit) apply(entries map[string]*node) {
	if e.node == nil {
		delete(entries, e.name)
	} else {
		entries[e.name] = e.node
	}
}
