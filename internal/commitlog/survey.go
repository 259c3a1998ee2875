package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// Survey is a log as it lies on disk, however damaged. It only ever reads, and
// is for one goroutine.
type Survey struct {
	// Layout has the segments that the log should hold. Those that Verify has
	// seen have the End of their last frame.
	Layout
	// Listed says that the manifest was fit to go by. If not, Trimmed is unknown.
	Listed bool
	// Flaws lists all that has been found wrong so far.
	Flaws []*Flaw

	fs      disk.FS
	dir     string
	found   map[uint64]*found
	scanner scanner // On the segment that was last read, if any.
	used    int64   // How much ReadAt has returned since it last had to read.
}

// Flaw is something wrong with a file of the log.
type Flaw struct {
	Path    string
	Problem string // Follows the file's name.
	// At and Bytes are the part of a segment that it spoils, if any.
	At    Position
	Bytes int64
	// Harmless says that opening the log deals with it, and loses nothing confirmed.
	Harmless bool
	// Mended says that it is one flipped bit, which the Survey reads as it should be.
	Mended bool
}

// found is what is known of one segment.
type found struct {
	segmentID
	size     int64 // Of what can be read: 0 if the file is missing or foreign.
	synced   int64 // Frames are known to reach this far.
	growing  bool  // More may follow them.
	unlisted bool  // No manifest tells of it, so nothing says that its tail is merely torn.
	flaws    []*Flaw
	spoilt   []*Flaw // Those of flaws that are to do with frames, by offset.
	flips    []int64 // Bits to turn back, counted from the start of the file.
}

// Inspect compares the files in dir with the manifest. Which store they belong
// to is put to a vote among them and the witnesses, the first of which breaks a tie.
func Inspect(fsys disk.FS, dir string, witnesses ...[16]byte) (*Survey, error) {
	s := &Survey{fs: fsys, dir: dir, found: map[uint64]*found{}, Layout: Layout{Next: 1}}
	files, err := s.glance()
	if err != nil {
		return nil, err
	}
	m, err := s.readManifest()
	if err != nil {
		return nil, err
	}
	numbers := slices.Sorted(maps.Keys(files))
	for _, number := range numbers {
		if s.Next = number + 1; files[number].hasHeader {
			witnesses = append(witnesses, files[number].header.store)
		}
	}
	if m != nil {
		witnesses = append(witnesses, m.store)
	}
	s.Store = elect(witnesses)
	if m != nil && s.agrees(m, files) {
		s.Listed, s.Next, s.Trimmed = true, max(s.Next, m.next), m.trimmed
		for _, e := range m.entries {
			if e.live() {
				s.addListed(e, files, m.clean)
			}
		}
		return s, nil
	}
	for _, number := range numbers {
		s.addUnlisted(number, files[number])
	}
	return s, nil
}

// Path returns the name of a segment's file.
func (s *Survey) Path(segment uint64) string { return filepath.Join(s.dir, segmentName(segment)) }

// Damaged reports whether a segment is absent, or has any flaw that is not harmless.
func (s *Survey) Damaged(segment uint64) bool {
	f := s.found[segment]
	return f == nil || slices.ContainsFunc(f.flaws, func(flaw *Flaw) bool { return !flaw.Harmless })
}

// FlawAt returns the first flaw that spoils any of n bytes at a position, or nil.
func (s *Survey) FlawAt(at Position, n int64) *Flaw {
	f := s.found[at.Segment]
	if f == nil {
		return nil
	}
	i, _ := slices.BinarySearchFunc(f.spoilt, at.Offset+1, func(flaw *Flaw, end int64) int {
		return cmp.Compare(flaw.At.Offset+flaw.Bytes, end)
	})
	if i < len(f.spoilt) && f.spoilt[i].At.Offset < at.Offset+n {
		return f.spoilt[i]
	}
	return nil
}

// unreadable reports whether an error is the file's fault, and not the caller's or the machine's.
func unreadable(err error) bool { return errors.Is(err, syscall.EIO) }

func (s *Survey) glance() (map[uint64]segmentFile, error) {
	names, err := s.fs.List(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := map[uint64]segmentFile{}
	for _, name := range names {
		number, ok := parseSegmentName(name)
		if !ok {
			continue
		}
		file, err := inspectSegment(s.fs, s.Path(number))
		if unreadable(err) {
			var info disk.Info
			info, err = s.fs.Stat(s.Path(number))
			file.size = info.Size
		}
		if files[number] = file; err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (s *Survey) flawManifest(problem string) *Flaw {
	flaw := &Flaw{Path: filepath.Join(s.dir, manifestName), Problem: problem}
	s.Flaws = append(s.Flaws, flaw)
	return flaw
}

// readManifest returns nil if there is none to be had.
func (s *Survey) readManifest() (*manifest, error) {
	f := manifestFile{fs: s.fs, path: filepath.Join(s.dir, manifestName)}
	m, err := f.peek()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.flawManifest("is missing")
	case errors.Is(err, api.ErrCorrupt), unreadable(err):
		s.flawManifest("is damaged or cut short")
	case err != nil:
		return nil, err
	case f.stale >= 0:
		flaw := s.flawManifest("has one of its two copies damaged or behind; the next start mends it")
		flaw.At.Offset, flaw.Bytes, flaw.Harmless = int64(f.stale)*f.slotBytes, f.slotBytes, true
	}
	return m, nil
}

func elect(votes [][16]byte) (winner [16]byte) {
	counts := map[[16]byte]int{}
	for _, store := range votes {
		counts[store]++
	}
	for _, store := range votes {
		if counts[store] > counts[winner] {
			winner = store
		}
	}
	return winner
}

// agrees reports whether m is this log's manifest, and its latest.
func (s *Survey) agrees(m *manifest, files map[uint64]segmentFile) bool {
	if m.store != s.Store {
		s.flawManifest("belongs to another log")
		return false
	}
	for _, number := range slices.Sorted(maps.Keys(files)) {
		file, e := files[number], m.find(number)
		ours := file.hasHeader && file.header.store == s.Store && file.header.number == number
		if ours && (number >= m.next || e != nil && e.state == draft && !e.side && file.hasFrames) {
			s.flawManifest("is older than " + segmentName(number))
			return false
		}
	}
	return true
}

func (s *Survey) add(f *found) {
	s.found[f.number] = f
	s.Segments = append(s.Segments, Extent{Number: f.number, Salt: f.salt, Side: f.side, End: f.synced})
}

func (s *Survey) flaw(f *found, offset, bytes int64, problem string) *Flaw {
	flaw := &Flaw{Path: s.Path(f.number), Problem: problem, At: Position{f.number, offset}, Bytes: bytes}
	s.Flaws, f.flaws = append(s.Flaws, flaw), append(f.flaws, flaw)
	return flaw
}

// lose gives up on the whole of a segment.
func (s *Survey) lose(f *found, problem string) {
	f.size, f.spoilt = 0, append(f.spoilt, s.flaw(f, 0, f.synced, problem))
}

func (s *Survey) addListed(e entry, files map[uint64]segmentFile, clean bool) {
	file, exists := files[e.number]
	f := &found{segmentID: e.segmentID, size: file.size, synced: e.synced, growing: e.state == active}
	s.add(f)
	want := e.synced
	if f.growing {
		want = e.size
	}
	foreign := file.hasHeader && file.header != segmentHeader{s.Store, e.segmentID}
	// Only a clean close shows that the part of a file which is gone held nothing.
	if f.growing && !clean && (foreign || file.size < want) {
		f.growing, f.synced = false, want
	}
	switch {
	case !exists:
		s.lose(f, "is missing")
	case foreign:
		s.lose(f, "is not the segment that the manifest lists")
	case file.size <= firstOffset && file.size < want:
		s.lose(f, cutShort(file.size, want))
	case !file.hasHeader:
		s.flaw(f, 0, firstOffset, "has a damaged header")
	case file.size < want && file.size >= f.synced: // Verify reports a cut into the frames.
		s.flaw(f, file.size, want-file.size, cutShort(file.size, want))
	}
}

func cutShort(size, want int64) string {
	return fmt.Sprintf("is cut short: it has %d bytes of %d", size, want)
}

// addUnlisted goes by the file alone.
func (s *Survey) addUnlisted(number uint64, file segmentFile) {
	f := &found{segmentID: file.header.segmentID, size: file.size, synced: firstOffset, growing: true, unlisted: true}
	f.number = number
	switch {
	case file.size < firstOffset:
		s.lose(f, cutShort(file.size, firstOffset))
	case !file.hasHeader:
		s.flaw(f, 0, firstOffset, "has a damaged header")
		f.salt, f.side = s.guessIdentity(f)
	case file.header.store != s.Store || file.header.number != number:
		s.lose(f, "belongs to another log")
	}
	s.add(f)
}

// guessIdentity reads from a segment's first frame what its header would have said.
func (s *Survey) guessIdentity(f *found) (salt uint64, side bool) {
	defer s.Close() // The scanner has the wrong salt.
	if s.aim(f) != nil {
		return 0, false
	}
	b, err := s.scanner.peek(firstOffset, HeaderBytes)
	if err != nil || len(b) < HeaderBytes {
		return 0, false
	}
	id := segmentID{number: f.number, salt: le.Uint64(b)}
	h, ok := decodeFrameHeader(b, id, firstOffset)
	return id.salt, ok && h.kind == Moved
}
