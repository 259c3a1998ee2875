package simulation

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// wound picks the one machine whose data may be harmed, once the last is whole again. It is nil after a failure.
func (s *site) wound() *machine {
	if !s.closeWound() {
		return nil
	}
	m := s.victim()
	s.locked(func() { s.wounded = m })
	return m
}

// closeWound heals the cluster. A node may never read its flipped bit, so then
// this does as an operator would: stop it, check it, and empty it if it is damaged.
func (s *site) closeWound() bool {
	if healed := s.heal(); !healed || s.wounded == nil {
		return healed
	}
	m := s.wounded
	s.halt(closeCleanly, m)
	if err := verify(s.diskOf(m)); err != nil {
		s.note("%s is emptied: %v", m.address, err)
		s.count("wounds found only by a check")
		s.locked(func() { m.fs = disk.NewMem(s.capacity) })
	}
	healed := s.heal()
	s.locked(func() { s.wounded = nil })
	return healed
}

func (s *site) wipe() {
	m := s.wound()
	if m == nil {
		return
	}
	s.storm()
	s.pause(time.Second)
	s.halt(killProcess, m)
	s.note("%s is wiped", m.address)
	s.locked(func() { m.fs = disk.NewMem(s.capacity) })
	s.trapCopy(m)
	s.start(m)
}

func (s *site) flipAnywhere() {
	m := s.wound()
	if m == nil {
		return
	}
	state := "running"
	if s.dice.oneIn(2) {
		state = "stopped"
		s.halt(pick(s.dice, cutPower, killProcess, closeCleanly), m)
	}
	fs := s.diskOf(m)
	files := filesOf(fs)
	kind := pick(s.dice, ".seg", ".seg", ".seg", ".seg", ".sst", ".sst", "CATALOG", "manifest", datadir.SettingsName, datadir.NodeName)
	files = slices.DeleteFunc(files, func(name string) bool { return !strings.HasSuffix(name, kind) })
	if len(files) > 0 {
		name := pick(s.dice, files...)
		newest := newestSegment(fs)
		if s.flip(m, name, 1<<30) {
			s.count("bits flipped in " + kind + " while " + state)
		}
		if kind == ".seg" && name >= newest && !s.heal() { // It may be the last write.
			return
		}
	}
	s.storm()
	s.trapCopy(m)
	s.start(m)
}

// flipLastWrite makes confirmed entries look like a torn tail, while only one other node has
// them. They are safe only if that one is back within the doubt that follows an unclean stop.
func (s *site) flipLastWrite() {
	m := s.wound()
	if m == nil {
		return
	}
	others := s.allBut(m)
	i := s.dice.IntN(2)
	lagging, witness := others[i], others[1-i]
	s.setWeather(s.isolating(weather{cut: map[link]bool{}}, lagging, true, true))
	s.pause(4 * time.Second)
	stopped := pick(s.dice, s.members, s.members, []*machine{m, witness}, []*machine{m})
	s.halt(cutPower, stopped...)
	if s.flip(m, newestSegment(s.diskOf(m)), commitlog.HeaderBytes) {
		s.count("bits flipped in the last write")
	}
	s.setWeather(weather{delay: time.Millisecond})
	s.start(m, lagging)
	s.pause(4 * time.Second)
	s.heal()
}

// flip changes one bit among the last bytes that have been written to a file, unless that has just been deleted.
func (s *site) flip(m *machine, name string, among int) bool {
	fs := s.diskOf(m)
	data := written(fs, name)
	f, err := fs.Open(name, disk.ReadWrite)
	if err != nil {
		return false
	}
	if len(data) > 0 {
		offset := len(data) - 1 - s.dice.IntN(min(among, len(data)))
		s.note("a bit flips on %s in %s at byte %d of %d", m.address, name, offset, len(data))
		_, err = f.WriteAt([]byte{data[offset] ^ 1<<s.dice.IntN(8)}, int64(offset))
	}
	return errors.Join(err, f.Sync(), f.Close()) == nil && len(data) > 0
}

func written(fs disk.FS, name string) []byte {
	data, _ := disk.ReadFile(fs, name) // It may have just been deleted.
	return bytes.TrimRight(data, "\x00")
}

func filesOf(fs disk.FS) (paths []string) {
	for _, dir := range []string{dataDir, logDir, path.Join(dataDir, datadir.IndexName)} {
		names, _ := fs.List(dir)
		for _, name := range names {
			paths = append(paths, path.Join(dir, name))
		}
	}
	return paths
}

// newestSegment returns the file of the segment that is being appended to.
func newestSegment(fs *disk.Mem) string {
	survey, err := commitlog.Inspect(fs.Clone(), logDir)
	if err != nil {
		return ""
	}
	defer survey.Close()
	for _, e := range slices.Backward(survey.Segments) {
		if !e.Side {
			return survey.Path(e.Number)
		}
	}
	return ""
}
