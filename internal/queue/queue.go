// Package queue is weir's state machine: entries in, outcomes out.
//
// Apply is deterministic, and is the same code for live traffic and recovery.
// It reads no clock, random source, map order, lease or stored payload. Nothing
// here locks or starts a goroutine; one goroutine owns a Queue.
//
// A message takes a dense position in a lane of its topic when it falls due
// (page.go). Each subscription keeps three bits for it (marks.go), so a plain
// message costs no index write of its own. One that must wait is parked on a
// gate, and only then gets a record (park.go).
//
// State lives in a Store, behind write-back caches. What is cached never changes
// an outcome. If the Store holds something impossible, methods panic with a
// Fault, which the owner recovers.
package queue

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/logpb"
)

// Queue is the state of every topic and subscription.
type Queue struct {
	store    Store
	payloads Payloads
	observer Observer

	meta
	members         *logpb.Members
	topics          map[string]*Topic
	topicByNumber   map[uint64]*Topic // Includes those still being deleted.
	subByNumber     map[uint64]*Sub
	subByName       map[subName]*Sub // Leaves out those with none.
	retainedBytes   int64
	settingsChanges uint64
	// Those with unfinished background work, by number.
	busyTopics, busySubs []uint64
	// routableSubs have dead letters for a dead-letter exchange.
	routableSubs []uint64
	topology     topology

	pages       cache[pageKey, page]
	marks       cache[pageKey, marksRecord]
	lines       cache[lineKey, line]
	producers   cache[producerKey, producer]
	delays      delayBuffer
	dirtyTopics []*Topic
	dirtySubs   []*Sub

	// For the entry being applied.
	decoder  entry.Decoder
	jitter   uint64
	outcomes []Outcome
	touched  []*Topic

	keyBuf, valueBuf codec.Writer
}

// meta is the state that belongs to no topic.
type meta struct {
	term, index uint64
	lastID      uint64
	suspectUpTo uint64
	remote      bool   // Consumers in other processes may be running messages.
	lastNumber  uint64 // Of topics and subscriptions, which share one series.
	now         Clocks
	timerHead   Clocks // No timer is due before these.
	delayHead   int64  // No delayed message is due before this.
	delayCount  uint64 // Messages ever delayed.
}

// Payloads is told which stored messages are still needed. It hears of a
// message once for each topic that holds it.
type Payloads interface {
	Hold(id uint64, size uint32)
	Release(id uint64, size uint32)
}

// Observer is told of changes as they are applied. It must not call the Queue.
type Observer interface {
	// TopicChanged: its messages, counts or settings. Once per entry.
	TopicChanged(*Topic)
	// Woke: a parked message is ready.
	Woke(*Sub, Pos, Rank)
	// Left: these messages of a page can no longer be handed out.
	Left(*Sub, PageNo, Bits, Departure)
	// LineMoved: a key has another message at its head, or none.
	LineMoved(s *Sub, key uint64)
	// SubChanged: its settings, or whether it is Sweeping or Deleted.
	SubChanged(*Sub)
}

// Departure says why a message can no longer be handed out.
type Departure uint8

// The ways that a message leaves.
const (
	Settled Departure = iota // Acked, waiting for a retry, or dead.
	Removed                  // Cancelled, purged, dropped or discarded.
)

type nobody struct{}

func (nobody) TopicChanged(*Topic)                {}
func (nobody) Woke(*Sub, Pos, Rank)               {}
func (nobody) Left(*Sub, PageNo, Bits, Departure) {}
func (nobody) LineMoved(*Sub, uint64)             {}
func (nobody) SubChanged(*Sub)                    {}

// Open loads the state that the last committed Flush left in store.
func Open(store Store, payloads Payloads) *Queue {
	q := &Queue{
		store: store, payloads: payloads, observer: nobody{},
		meta:          meta{timerHead: Clocks{Never, Never, Never}, delayHead: Never},
		topics:        map[string]*Topic{},
		topicByNumber: map[uint64]*Topic{},
		subByNumber:   map[uint64]*Sub{},
		subByName:     map[subName]*Sub{},
	}
	q.pages.init(pageCacheSlots, q.writePage)
	q.marks.init(marksCacheRecords, q.writeMarks)
	q.lines.init(lineCacheRecords, q.writeLine)
	q.producers.init(producerCacheReceipts, q.writeProducer)
	if r, ok := q.get(q.key(spaceMeta)); ok {
		q.decodeMeta(&r)
		mustDecode(&r, "the queue's header")
	}
	q.loadCatalog()
	q.loadTopology()
	q.loadMembers()
	return q
}

// Observe sets who is told of changes from now on. Nil is nobody.
func (q *Queue) Observe(o Observer) { q.observer = cmp.Or(o, Observer(nobody{})) }

// Flush writes all cached changes to the Store, which then holds the whole state.
func (q *Queue) Flush() {
	q.flushDelays()
	q.pages.flush()
	q.marks.flush()
	q.lines.flush()
	q.producers.flush()
	q.flushCatalog()
	w := q.value()
	q.encodeMeta(w)
	q.store.Set(*q.key(spaceMeta), *w)
}

// Trim brings the caches back within their bounds. Apply does it too. No *Page
// from before it may be used after.
func (q *Queue) Trim() {
	q.pages.extra = q.lastPageSlots()
	q.pages.trim()
	q.marks.trim()
	q.lines.trim()
	q.producers.trim()
}

// Term is that of the last entry applied.
func (q *Queue) Term() uint64 { return q.term }

// Index is that of the last entry applied.
func (q *Queue) Index() uint64 { return q.index }

// LastID is an ID that no message so far is above, and all to come are.
func (q *Queue) LastID() uint64 { return q.lastID }

// SuspectUpTo is the last ID that may have been running in a crash.
func (q *Queue) SuspectUpTo() uint64 { return q.suspectUpTo }

// Remote reports whether consumers in other processes may be running messages.
func (q *Queue) Remote() bool { return q.remote }

// Now is what the clocks read at the last entry.
func (q *Queue) Now() Clocks { return q.now }

// RetainedBytes is the size of the finished messages that are still stored.
func (q *Queue) RetainedBytes() int64 { return q.retainedBytes }

func (m *meta) counters() []*uint64 {
	return []*uint64{&m.term, &m.index, &m.lastID, &m.lastNumber, &m.delayCount, &m.suspectUpTo}
}

func (m *meta) times() []*int64 {
	return []*int64{
		&m.now[Wall], &m.now[Steady], &m.now[Uptime],
		&m.timerHead[Wall], &m.timerHead[Steady], &m.timerHead[Uptime], &m.delayHead,
	}
}

func (m *meta) encodeMeta(w *codec.Writer) {
	writeUints(w, m.counters()...)
	writeInts(w, m.times()...)
	w.Bool(m.remote)
}

func (m *meta) decodeMeta(r *codec.Reader) {
	readUints(r, m.counters()...)
	readInts(r, m.times()...)
	m.remote = r.Bool()
}

// setBusy adds number to a sorted set, or removes it.
func setBusy(set *[]uint64, number uint64, busy bool) {
	switch i, found := slices.BinarySearch(*set, number); {
	case busy && !found:
		*set = slices.Insert(*set, i, number)
	case !busy && found:
		*set = slices.Delete(*set, i, i+1)
	}
}
