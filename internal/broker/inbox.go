package broker

import (
	"cmp"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commit"
)

// request is one thing for the engine to do: a Txn or a call.
type request struct {
	submission *submission
	call       *call
	term       uint64 // If not 0, it is refused in any other.
}

// call is a function to run on the engine. If it cannot be, or the engine fails
// while it runs, fail is called.
type call struct {
	run  func(*engine)
	fail func(error)
}

func (r request) fail(err error) {
	if r.term != 0 { // Whatever stops this node, another takes over.
		err = ErrDeposed
	}
	switch {
	case r.submission != nil:
		r.submission.answer(api.Result{Err: err})
	case r.call != nil && r.call.fail != nil:
		r.call.fail(err)
	}
}

// mail is all that has come for the engine since it last looked.
type mail struct {
	requests  []request
	committed []*commit.Entry
	synced    uint64
	lead      *leadership
	followed  *deposition // Before lead, if there are both.
	deposed   *deposition
	closing   bool
}

type leadership struct{ term, nextIndex uint64 }

type deposition struct {
	cause     error
	unwritten uint64
}

// inbox is the only way into the engine. Posting never blocks: every request has
// a caller who waits for it or bounds how many it makes.
type inbox struct {
	wake chan struct{}

	mu      sync.Mutex
	mail    mail
	refusal error // Set once nothing more will be done.
}

func (in *inbox) poke() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) post(r request) {
	in.mu.Lock()
	err := in.refusal
	if in.mail.closing {
		err = api.ErrClosed
	}
	if err == nil {
		in.mail.requests = append(in.mail.requests, r)
	}
	in.mu.Unlock()
	if err != nil {
		r.fail(err)
		return
	}
	in.poke()
}

// tell posts a call that nobody waits for.
func (in *inbox) tell(run func(*engine)) { in.post(request{call: &call{run: run}}) }

func (in *inbox) update(change func(*mail)) {
	in.mu.Lock()
	change(&in.mail)
	in.mu.Unlock()
	in.poke()
}

// take swaps the mail for m, whose slices it reuses.
func (in *inbox) take(m *mail) {
	clear(m.requests)
	clear(m.committed)
	in.mu.Lock()
	*m, in.mail = in.mail, mail{requests: m.requests[:0], committed: m.committed[:0], closing: in.mail.closing}
	in.mu.Unlock()
}

// refuse fails what has been posted, and all that will be.
func (in *inbox) refuse(err error) {
	in.mu.Lock()
	requests := in.mail.requests
	in.mail.requests, in.refusal = nil, err
	in.mu.Unlock()
	for _, r := range requests {
		r.fail(err)
	}
}

func (in *inbox) requestClose() { in.update(func(m *mail) { m.closing = true }) }

// awaitClose waits for Close and reports true, or else for timeout.
func (in *inbox) awaitClose(timeout <-chan time.Time) bool {
	for {
		in.mu.Lock()
		closing := in.mail.closing
		in.mu.Unlock()
		if closing {
			return true
		}
		select {
		case <-in.wake:
		case <-timeout:
			return false
		}
	}
}

// beginTerm takes requests again, and forgets what the last committer said.
func (in *inbox) beginTerm() {
	in.update(func(m *mail) { *m, in.refusal = mail{requests: m.requests, closing: m.closing}, nil })
}

func (in *inbox) deposition() *deposition {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.mail.deposed
}

// Lead implements commit.Sink.
func (in *inbox) Lead(term, nextIndex uint64) {
	in.update(func(m *mail) { m.lead = &leadership{term, nextIndex} })
}

// Committed implements commit.Sink.
func (in *inbox) Committed(entries []*commit.Entry, synced uint64) {
	in.update(func(m *mail) { m.committed, m.synced = append(m.committed, entries...), synced })
}

// Follow implements commit.Sink.
func (in *inbox) Follow(unwritten uint64) {
	in.update(func(m *mail) { m.lead, m.followed = nil, cmp.Or(m.followed, &deposition{unwritten: unwritten}) })
}

// Depose implements commit.Sink.
func (in *inbox) Depose(cause error, unwritten uint64) {
	in.update(func(m *mail) { m.deposed = &deposition{cause, unwritten} })
}
