package salvage_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// user works on topic t, whose first subscription is s.
type user struct {
	*sample.Sample
	t testing.TB
}

const precious = "precious"

var none = durationpb.New(-1)

func (u user) set(settings *weirv1.TopicSettings) {
	_, err := u.Admin().SetTopic(u.t.Context(), &weirv1.SetTopicRequest{Topic: "t", Settings: settings, Subscriptions: []string{"s"}})
	must(u.t, err)
}

func (u user) subscribe(name string, settings *weirv1.SubscriptionSettings) {
	_, err := u.Admin().SetSubscription(u.t.Context(), &weirv1.SetSubscriptionRequest{Topic: "t", Subscription: name, Settings: settings})
	must(u.t, err)
}

func (u user) delete(subscription string) {
	_, err := u.Admin().Delete(u.t.Context(), &weirv1.DeleteRequest{Topic: "t", Subscription: subscription})
	must(u.t, err)
}

func (u user) seek(to *weirv1.Point) {
	_, err := u.Admin().Seek(u.t.Context(), &weirv1.SeekRequest{Topic: "t", Subscription: "s", To: to})
	must(u.t, err)
}

func (u user) change(action weirv1.Action, subscription string, states ...weirv1.State) {
	selector := &weirv1.Selector{Topic: "t", Subscription: subscription, States: states}
	_, err := u.Admin().ChangeMessages(u.t.Context(), &weirv1.ChangeMessagesRequest{Selector: selector, Action: action})
	must(u.t, err)
}

func (u user) redrive() { u.change(weirv1.Action_ACTION_REDRIVE, "s", weirv1.State_STATE_DEAD) }

func (u user) publish(m api.Message) {
	m.Body = []byte(precious)
	u.Publish("t", m)
}

func (u user) settle(kind api.SettleKind, forwards ...api.Publish) {
	d := sample.Pull(u.t, u, "t", "s", 1)[0]
	must(u.t, sample.Submit(u.t, u, &api.Txn{Settles: []api.Settle{{Lease: d.Lease, Attempt: d.Attempt, Kind: kind, Forwards: forwards}}}).Err)
}

// written runs do, and returns where the first frame that it wrote begins.
func (u user) written(t *testing.T, do func(user)) (path string, offset int) {
	synctest.Wait()
	before := u.FS.Clone()
	do(u)
	for _, path := range files(t, before, sample.Dir+"/log") {
		was, is := read(t, before, path), read(t, u.FS, path)
		for i := range min(len(was), len(is)) {
			if was[i] != is[i] && strings.HasSuffix(path, ".seg") {
				return path, i
			}
		}
	}
	t.Fatal("nothing was written")
	return "", 0
}

// dumpLater lets a broker run for a while first.
func dumpLater(t *testing.T, fs *disk.Mem) (d *sample.Dump) {
	synctest.Test(t, func(t *testing.T) {
		b, err := sample.Open(fs.Clone())
		must(t, err)
		time.Sleep(10 * time.Second)
		d, err = sample.Read(t.Context(), b)
		must(t, errors.Join(err, b.Close()))
	})
	return d
}

func isPrecious(m sample.Message) bool { return bytes.Contains(m.GetRecord(), []byte(precious)) }

// wantPreciousKept repairs a directory that was as want, and is now damaged.
func wantPreciousKept(t *testing.T, want *sample.Dump, fs *disk.Mem) *salvage.Report {
	t.Helper()
	if !slices.ContainsFunc(want.Messages, isPrecious) {
		t.Fatalf("there is nothing to lose:\n%s", want)
	}
	r := repair(t, fs)
	wantNothingElseLost(t, want, dumpLater(t, fs), r, untouched)
	return r
}

func TestNoCommandAfterAGapRemovesAMessageThatTheGapKept(t *testing.T) {
	unretained := func(u user) {
		u.set(&weirv1.TopicSettings{Retain: none})
		u.publish(api.Message{})
	}
	finished := func(u user) {
		u.publish(api.Message{})
		u.settle(api.Ack)
	}
	subscribe := func(u user) { u.subscribe("billing", nil) }
	for name, c := range map[string]struct{ before, lost, after func(user) }{
		"deleting a subscription": {unretained, subscribe, func(u user) { u.delete("s") }},
		"an ack":                  {unretained, subscribe, func(u user) { sample.Ack(u.t, u, sample.Pull(u.t, u, "t", "s", 1)...) }},
		"a settle":                {unretained, subscribe, func(u user) { u.settle(api.Ack) }},
		"a purge":                 {unretained, subscribe, func(u user) { u.change(weirv1.Action_ACTION_PURGE, "s") }},
		"a seek":                  {unretained, subscribe, func(u user) { u.seek(&weirv1.Point{At: &weirv1.Point_Id{Id: 1 << 62}}) }},
		"a shorter Retain":        {finished, subscribe, func(u user) { u.set(&weirv1.TopicSettings{Retain: none}) }},
		"a forward":               {finished, func(u user) { u.seek(nil) }, func(u user) { u.settle(api.Ack, u.Batch("next", api.Message{})...) }},
		"a cap": {
			func(u user) {
				u.publish(api.Message{})
				u.Publish("t", api.Message{Priority: 5})
			},
			func(u user) { u.settle(api.Ack) },
			func(u user) { u.set(&weirv1.TopicSettings{MaxMessages: new(int64(1)), DropOldest: new(true)}) },
		},
		"a DeadRetain": {
			func(u user) {
				unretained(u)
				u.settle(api.Reject)
			},
			user.redrive,
			func(u user) { u.subscribe("s", &weirv1.SubscriptionSettings{DeadRetain: durationpb.New(time.Second)}) },
		},
		"a DedupID": {
			func(u user) { u.publish(api.Message{DedupID: "x"}) },
			func(u user) { u.set(&weirv1.TopicSettings{DedupWindow: none}) },
			func(u user) { u.publish(api.Message{DedupID: "x"}) },
		},
		"a topic's TTL": {
			func(u user) {
				u.set(&weirv1.TopicSettings{Retain: none, Ttl: durationpb.New(time.Second), DiscardExpired: new(true)})
			},
			func(u user) { u.set(&weirv1.TopicSettings{Ttl: none}) },
			func(u user) { u.publish(api.Message{}) },
		},
		"a message's TTL": {
			func(u user) { u.set(&weirv1.TopicSettings{Retain: none, DiscardExpired: new(true)}) },
			func(u user) { u.set(&weirv1.TopicSettings{DiscardExpired: new(false)}) },
			func(u user) {
				u.publish(api.Message{Delay: time.Second, TTL: time.Millisecond})
				time.Sleep(3 * time.Second) // Past the TTL, but short of a checkpoint.
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var path string
			var offset int
			fs := build(t, false, func(tb testing.TB) *sample.Sample {
				u := user{sample.New(tb), tb}
				u.set(nil)
				c.before(u)
				time.Sleep(time.Minute) // For a checkpoint.
				path, offset = u.written(t, c.lost)
				c.after(u)
				u.Publish("last", api.Message{})
				return u.Sample
			})
			want := dumpLater(t, fs)
			garble(t, fs, path, offset+commitlog.HeaderBytes, 3)
			if r := wantPreciousKept(t, want, fs); r.Rebuilt || !strings.Contains(describe(r), "settings, subscriptions") {
				t.Errorf("the report does not say what else may be lost:%s", describe(r))
			}
		})
	}
}

func TestWhatIsSureStillRemovesMessagesAfterAGap(t *testing.T) {
	for name, remove := range map[string]func(user){
		"deleting the topic": func(u user) { u.delete("") },
		"a cancel":           func(u user) { u.change(weirv1.Action_ACTION_CANCEL, "") },
	} {
		t.Run(name, func(t *testing.T) {
			var path string
			var offset int
			fs := build(t, false, func(tb testing.TB) *sample.Sample {
				u := user{sample.New(tb), tb}
				u.publish(api.Message{})
				path, offset = u.written(t, func(u user) { u.set(nil) })
				remove(u)
				u.Publish("last", api.Message{})
				return u.Sample
			})
			garble(t, fs, path, offset+commitlog.HeaderBytes, 3)
			if r := repair(t, fs); r.Sound() || slices.ContainsFunc(dump(t, fs).Messages, isPrecious) {
				t.Errorf("got%s\n%s", describe(r), dump(t, fs))
			}
		})
	}
}

func TestARebuildAppliesNoLaterSettingToAMessage(t *testing.T) {
	for name, fill := range map[string]func(user){
		"a wider DedupWindow": func(u user) {
			u.set(&weirv1.TopicSettings{DedupWindow: none})
			u.publish(api.Message{DedupID: "x"})
			u.Publish("t", api.Message{DedupID: "x"}, api.Message{DedupID: "x"})
			u.set(&weirv1.TopicSettings{DedupWindow: durationpb.New(time.Hour)})
		},
		"the DedupID of a deleted topic": func(u user) {
			u.Publish("t,other", api.Message{DedupID: "x", Body: make([]byte, 3000)}) // Too big to be moved.
			u.Fill()
			u.delete("")
			u.Fill()
			u.publish(api.Message{DedupID: "x"})
		},
		"DiscardExpired": func(u user) {
			u.set(&weirv1.TopicSettings{Retain: none})
			u.publish(api.Message{TTL: 200 * time.Millisecond})
			time.Sleep(time.Second)
			u.redrive()
			u.set(&weirv1.TopicSettings{DiscardExpired: new(true)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			fs := build(t, true, func(tb testing.TB) *sample.Sample {
				u := user{sample.New(tb), tb}
				u.Fill()
				fill(u)
				return u.Sample
			})
			want := dumpLater(t, fs)
			must(t, datadir.RemoveAll(fs, indexDir))
			if r := wantPreciousKept(t, want, fs); !r.Rebuilt {
				t.Errorf("the index was made again exactly:%s", describe(r))
			}
		})
	}
}
