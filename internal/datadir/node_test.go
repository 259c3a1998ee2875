package datadir

import (
	"errors"
	"hash/crc32"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logpb"
)

var someNode = &Node{
	Cluster: 1 << 63, ID: 7, Term: 300, Vote: 9, Committed: 1000, Installing: true,
	Founding: &logpb.Members{Cluster: 1 << 63, Version: 1, Members: []*logpb.Member{{Address: "a:1", Id: 7, Voter: true}, {Address: "b:1"}}},
}

// storeNode returns the file, once it has been read back as it was written.
func storeNode(t testing.TB, n *Node) []byte {
	fs := disk.NewMem(1 << 30)
	err := n.Write(fs, ".")
	got, readErr := ReadNode(fs, ".")
	if err = errors.Join(err, readErr); err != nil || !proto.Equal(got.Founding, n.Founding) {
		t.Fatalf("%v came back as %v, %v", n, got, err)
	}
	if got.Founding = n.Founding; *got != *n {
		t.Fatalf("%v came back as %v", n, got)
	}
	b, _ := disk.ReadFile(fs, NodeName) // It has just been read.
	return b
}

func TestDamageToTheNodeFileIsFound(t *testing.T) {
	whole, fs := storeNode(t, someNode), disk.NewMem(1<<20)
	for i := range whole {
		flipped := append([]byte{}, whole...)
		flipped[i] ^= 1
		for _, b := range [][]byte{flipped, whole[:i]} {
			if err := disk.WriteFile(fs, NodeName, b); err != nil {
				t.Fatal(err)
			}
			if _, err := ReadNode(fs, "."); !errors.Is(err, api.ErrCorrupt) {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
}

func TestNodeFileOfALaterReleaseIsNotTakenForDamage(t *testing.T) {
	b, fs := storeNode(t, someNode), disk.NewMem(1<<20)
	b[len(nodeMagic)-1]++
	err := writeChecked(fs, NodeName, b[:len(b)-crc32.Size])
	if _, readErr := ReadNode(fs, "."); err != nil || !errors.Is(readErr, commitlog.ErrNewerFormat) || errors.Is(readErr, api.ErrCorrupt) {
		t.Fatalf("it gave %v, %v", err, readErr)
	}
}

func FuzzNode(f *testing.F) {
	whole := storeNode(f, someNode)
	f.Add(whole[len(nodeMagic) : len(whole)-crc32.Size])
	f.Fuzz(func(t *testing.T, b []byte) {
		if n, ok := decodeNode(b); ok {
			storeNode(t, n)
		}
	})
}
