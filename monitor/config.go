package monitor

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/dashboard"
	"github.com/weirmq/weir/internal/notify"
	"github.com/weirmq/weir/server"
)

// Config says who may look, and who is told. The zero Config serves this machine
// alone, and sends alerts to the client's logger.
type Config struct {
	// Tokens, Hosts and Plaintext are as in [server.Config]. The metrics need a token that may read "*".
	Tokens    []server.Token
	Hosts     []string
	Plaintext bool

	Thresholds Thresholds
	// Notify is where alerts go, besides the log and the dashboard.
	Notify []Notifier
	// Name stands for this broker in alerts. Default: the host's name.
	Name string
	// URL, if set, is where people find the dashboard. Alerts link to its pages.
	URL string

	// MetricsLimit is how many topics, and how many subscriptions, have series of
	// their own. Those in trouble or at work come first. Default: 500.
	MetricsLimit int
	// NoSocket keeps commands from reaching the broker through its directory.
	NoSocket bool
}

// Thresholds say when alerts fire. A zero takes the default. A negative one turns
// its rule off, or for the second threshold of a rule means no wait.
type Thresholds struct {
	// backlog_growing (P0): over Backlog (10,000) messages and growing, for BacklogFor (5 minutes).
	Backlog    int64
	BacklogFor time.Duration
	// full_soon (P0): a topic's cap or the disk's floor will be reached within this (15 minutes).
	FullWithin time.Duration
	// no_consumer (P0): messages have had no consumer for this long (5 minutes).
	NoConsumerFor time.Duration
	// old_message (P0): a ready message has waited longer than this (15 minutes).
	OldestReady time.Duration
	// publishes_refused (P1): this many (1) in a minute.
	Refused int64
	// failures (P1): over FailureShare (0.05) of attempts fail, for FailuresFor (5 minutes).
	FailureShare float64
	FailuresFor  time.Duration
	// blocked_message (P1): messages are blocked, as by a gap in Seq, and the oldest
	// unfinished one has waited this much (15 minutes) longer than any that is ready.
	OldestBlocked time.Duration
	// nearly_full (P1): this share (0.8) of a topic's cap or of the disk is used.
	FullShare float64
	// consumer_churn (P1): consumers leave and come back more than this many (5) times a minute.
	Churn int64
	// pool_full (P1): every worker has been busy, with messages ready, for this long (30 seconds).
	PoolFullFor time.Duration
	// dead_letters (P1): this many (1) new ones in a minute.
	DeadLetters int64
	// slow_handlers (P2): they take over HandlerTime (1 second) on average, for HandlerTimeFor (5 minutes).
	HandlerTime    time.Duration
	HandlerTimeFor time.Duration
	// prefetch_waiting (P2): a consumer holds over this many (500) that it has not started, for a minute.
	Prefetched int64
	// high_memory (P2): the broker's process holds more than this (2 GiB).
	MemoryBytes int64
	// no_leader (P0): a node of a cluster has known of no leader for this long (15 seconds).
	NoLeaderFor time.Duration
	// node_down (P1): a cluster's leader has not heard from a node for this long (1 minute).
	NodeDownFor time.Duration
	// replica_behind (P1): a node is over ReplicaLag (10 seconds) behind, is copying or has no vote, for ReplicaLagFor (5 minutes).
	ReplicaLag    time.Duration
	ReplicaLagFor time.Duration
	// leader_churn (P1): a cluster's leader has changed more than this many (5) times in 10 minutes.
	LeaderChanges int64
	// ResolveAfter (2 minutes) is how long a rule must not hold for its alert to end. Negative means no wait.
	ResolveAfter time.Duration
}

// Check finds what is wrong with the notifiers, the URL or the limit. [New] does too.
func (c *Config) Check() error {
	for i, n := range c.Notify {
		if err := n.Check(); err != nil {
			return fmt.Errorf("%w, in notifier %d", err, i+1)
		}
	}
	if c.MetricsLimit < 0 {
		return fmt.Errorf("%w: MetricsLimit is %d; it must be 1 or more", weir.ErrInvalid, c.MetricsLimit)
	}
	if u, _ := url.Parse(c.URL); c.URL != "" && (notify.CheckURL(c.URL) != nil || u.User != nil || strings.ContainsAny(c.URL, "?#<>")) {
		return fmt.Errorf("%w: the dashboard's URL must be like https://weir.example.com:7420/, with no user or query", weir.ErrInvalid)
	}
	return nil
}

func (c *Config) source() notify.Source {
	host, _ := os.Hostname() // It is then "".
	from := notify.Source{Name: cmp.Or(c.Name, host, "an unnamed host")}
	if base := strings.TrimRight(c.URL, "/"); base != "" {
		from.Link = func(a *alert.Alert) string {
			return base + "/" + strings.TrimPrefix(dashboard.Link(a.Key.Topic, a.Key.Subscription), "./")
		}
	}
	return from
}
