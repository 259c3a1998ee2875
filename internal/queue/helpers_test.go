package queue

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/codec"
)

// memStore is the plainest Store.
type memStore struct {
	keys   []string // Sorted.
	values map[string][]byte
}

func newMemStore() *memStore { return &memStore{values: map[string][]byte{}} }

func (s *memStore) clone() *memStore { return &memStore{slices.Clone(s.keys), maps.Clone(s.values)} }

func (s *memStore) at(key []byte) int {
	i, _ := slices.BinarySearch(s.keys, string(key))
	return i
}

func (s *memStore) Get(key []byte) ([]byte, bool) {
	value, ok := s.values[string(key)]
	return value, ok
}

func (s *memStore) Probe(key []byte) ([]byte, bool) { return s.Get(key) }

func (s *memStore) Set(key, value []byte) {
	if _, ok := s.Get(key); !ok {
		s.keys = slices.Insert(s.keys, s.at(key), string(key))
	}
	s.values[string(key)] = bytes.Clone(value)
}

func (s *memStore) Delete(key []byte) { s.DeleteRange(key, append(slices.Clip(key), 0)) }

func (s *memStore) DeleteRange(lo, hi []byte) {
	from, to := s.at(lo), s.at(hi)
	for _, key := range s.keys[from:to] {
		delete(s.values, key)
	}
	s.keys = slices.Delete(s.keys, from, to)
}

func (s *memStore) Scan(lo, hi []byte, visit func(key, value []byte) bool) {
	for i := s.at(lo); i < len(s.keys) && s.keys[i] < string(hi); i++ {
		if !visit([]byte(s.keys[i]), s.values[s.keys[i]]) {
			return
		}
	}
}

func (s *memStore) Last(lo, hi []byte) (key, value []byte, ok bool) {
	if i := s.at(hi) - 1; i >= s.at(lo) {
		return []byte(s.keys[i]), s.values[s.keys[i]], true
	}
	return nil, nil, false
}

// holds is a Payloads that adds up the bytes held under each ID.
type holds map[uint64]int64

func (h holds) Hold(id uint64, size uint32) { h[id] += int64(size) }

func (h holds) Release(id uint64, size uint32) {
	if h[id] -= int64(size); h[id] == 0 {
		delete(h, id)
	}
}

// contents returns all that a store holds. Where chunks of delayed messages end
// depends on when they were flushed, so those due together are joined.
func contents(store Store) map[string]string {
	all, delays := map[string]string{}, map[string][]delayed{}
	store.Scan([]byte{0}, []byte{0xff}, func(key, value []byte) bool {
		if r := codec.NewReader(value); key[0] == spaceDelays {
			delays[string(key[:9])] = appendDelayChunk(delays[string(key[:9])], &r)
		} else {
			all[string(key)] = string(value)
		}
		return true
	})
	for due, waiting := range delays {
		var w codec.Writer
		for _, d := range waiting {
			w.Uint(d.topic)
			d.slot.encode(&w, &Slot{})
		}
		all[due] = string(w)
	}
	return all
}

// difference describes one key in which two maps differ, or is empty.
func difference(got, want map[string]string) string {
	for key, value := range want {
		if other, ok := got[key]; !ok || other != value {
			return fmt.Sprintf("key %q is %.200q (present: %v), want %.200q", key, other, ok, value)
		}
	}
	for key, value := range got {
		if _, ok := want[key]; !ok {
			return fmt.Sprintf("key %q is %.200q, and should not be there", key, value)
		}
	}
	return ""
}

// describe writes outcomes without their pointers, so that two queues' can be compared.
func describe(outcomes []Outcome) string {
	var b strings.Builder
	for _, out := range outcomes {
		fmt.Fprintln(&b, out.Err, out.Duplicates, out.Missed, out.Refused, out.Changed)
		for _, o := range out.Forwarded {
			fmt.Fprintln(&b, "forwarded", o.Source.Number, o.Target.Number)
		}
		for _, s := range out.Created {
			fmt.Fprintln(&b, "created", s.Number)
		}
	}
	return b.String()
}
