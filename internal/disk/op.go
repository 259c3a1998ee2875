package disk

// Op is one call on a Mem or on one of its files.
type Op struct {
	Kind Kind
	// Path is spelled as the caller gave it. For a file's methods it is the
	// path that was opened, and for Rename and Link it is the new one.
	Path string
}

func (op Op) String() string { return string(op.Kind) + " " + op.Path }

// Kind names the method that was called.
type Kind string

// The kinds of Op.
const (
	OpOpen      Kind = "open"   // Open of an existing file.
	OpCreate    Kind = "create" // Open with Create.
	OpRemove    Kind = "remove"
	OpRename    Kind = "rename"
	OpLink      Kind = "link"
	OpMkdir     Kind = "mkdir"
	OpSyncDir   Kind = "syncdir"
	OpList      Kind = "list"
	OpStat      Kind = "stat"
	OpLock      Kind = "lock"
	OpSpace     Kind = "space"
	OpRead      Kind = "read"
	OpWrite     Kind = "write"
	OpSize      Kind = "size"
	OpTruncate  Kind = "truncate"
	OpAllocate  Kind = "allocate"
	OpSync      Kind = "sync"
	OpDropCache Kind = "dropcache"
	OpClose     Kind = "close"
)

// Mutates reports whether the call can change what the disk holds.
func (k Kind) Mutates() bool {
	switch k {
	case OpCreate, OpRemove, OpRename, OpLink, OpMkdir, OpSyncDir, OpWrite, OpTruncate, OpAllocate, OpSync:
		return true
	default:
		return false
	}
}
