package behaviour

import (
	"os"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// A kind is one way to run a broker.
type kind struct {
	name string
	// newSite makes an empty site.
	newSite func(*testing.T, setup) site
	// stops are the ways in which a test can stop it.
	stops []stop
	// simulated says that its site is a simulatedSite.
	simulated bool
}

var kinds = []kind{
	{
		name:    "directory",
		newSite: func(t *testing.T, s setup) site { return directory{quickFS{disk.OS, s.volume}, t.TempDir()} },
		stops:   []stop{closed, killed},
	},
	{
		name:      "memory",
		newSite:   func(_ *testing.T, s setup) site { return memory{disk.NewMem(s.volume)} },
		stops:     []stop{closed, killed, powerCut},
		simulated: true,
	},
	{
		name:      "remote",
		newSite:   func(_ *testing.T, s setup) site { return &remoteSite{memory: memory{disk.NewMem(s.volume)}} },
		stops:     []stop{closed, powerCut},
		simulated: true,
	},
	clusterKind,
}

var clusterKind = kind{name: "cluster", newSite: newClusterSite, stops: []stop{closed, powerCut}, simulated: true}

// A stop is how a broker's run ends.
type stop string

const (
	closed   stop = "closed"
	killed   stop = "killed"
	powerCut stop = "power cut"
)

// A site is where a broker keeps its data from one run to the next.
type site interface {
	// open starts a broker, with the FS and Dir of the site.
	open(o broker.Options, opts ...weir.Option) (*weir.Client, error)
	// remains returns a copy of what an unclean stop would leave now.
	remains(t *testing.T, how stop) site
	// used returns the bytes that the site's files take.
	used() (int64, error)
}

// A simulatedSite has a disk that a test can watch, stall, fill and cut off.
type simulatedSite interface {
	site
	disk() *disk.Mem
	on(*disk.Mem) site
}

func openClient(o broker.Options, opts ...weir.Option) (*weir.Client, error) {
	o.Logger = bridge.Logger(opts)
	b, err := broker.Open(o)
	if err != nil {
		return nil, err
	}
	return bridge.NewClient(b, opts...), nil
}

type directory struct {
	fs   disk.FS
	path string
}

func (d directory) open(o broker.Options, opts ...weir.Option) (*weir.Client, error) {
	o.FS, o.Dir = d.fs, d.path
	return openClient(o, opts...)
}

func (d directory) remains(t *testing.T, _ stop) site {
	t.Helper()
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(d.path)); err != nil {
		t.Fatal(err)
	}
	return directory{d.fs, copied}
}

func (d directory) used() (int64, error) { return bytesUnder(d.fs, d.path) }

// quickFS keeps the speed and the free space of the machine's disk out of the
// tests. It skips syncs, which only a power cut could tell.
type quickFS struct {
	disk.FS
	volume int64
}

type quickFile struct{ disk.File }

func (fs quickFS) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := fs.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return quickFile{f}, nil
}

func (fs quickFS) Space(string) (disk.Space, error) {
	return disk.Space{Total: fs.volume, Free: fs.volume}, nil
}
func (quickFS) SyncDir(string) error { return nil }
func (quickFile) Sync() error        { return nil }
func (quickFile) DropCache()         {}

type memory struct{ fs *disk.Mem }

const memoryDir = "data"

func (m memory) open(o broker.Options, opts ...weir.Option) (*weir.Client, error) {
	o.FS, o.Dir = m.fs, memoryDir
	return openClient(o, opts...)
}

func (m memory) remains(_ *testing.T, how stop) site { return memory{leftOf(m.fs, how)} }

func leftOf(fs *disk.Mem, how stop) *disk.Mem {
	if how == powerCut {
		return fs.PowerCut(0) // Keeps nothing that was not synced.
	}
	return fs.Clone()
}

func (m memory) used() (int64, error) { return bytesUnder(m.fs, memoryDir) }
func (m memory) disk() *disk.Mem      { return m.fs }
func (memory) on(fs *disk.Mem) site   { return memory{fs} }

func bytesUnder(fs disk.FS, path string) (int64, error) {
	info, err := fs.Stat(path)
	if err != nil || !info.IsDir {
		return info.Size, err
	}
	names, err := fs.List(path)
	if err != nil {
		return 0, err
	}
	var total int64
	for _, name := range names {
		n, err := bytesUnder(fs, path+"/"+name)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
