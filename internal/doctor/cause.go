package doctor

// Cause names what a finding is about. The names are stable.
type Cause string

// The causes.
const (
	Healthy Cause = "healthy"
	Unknown Cause = "unknown" // The doctor cannot tell.
	Burst   Cause = "burst"

	NoConsumer Cause = "no_consumer"
	Paused     Cause = "paused"
	RateLimit  Cause = "rate_limit" // Rate or MaxInFlight.
	FullTopic  Cause = "full_topic" // One that handlers forward or publish to.

	Database   Cause = "database"
	Network    Cause = "network"
	Lock       Cause = "lock"
	Downstream Cause = "downstream" // Handlers wait for something else that more workers do not speed up.
	Hung       Cause = "hung"
	CPU        Cause = "cpu"

	TooFewWorkers  Cause = "too_few_workers"
	TooManyWorkers Cause = "too_many_workers"
	SlowConsumer   Cause = "slow_consumer"
	Churn          Cause = "churn"
	SlowLink       Cause = "slow_link"

	Outage     Cause = "outage"
	RetryStorm Cause = "retry_storm"
	Poison     Cause = "poison"

	HotKey          Cause = "hot_key"
	StuckKey        Cause = "stuck_key"
	StarvedPriority Cause = "starved_priority"

	SlowDisk     Cause = "slow_disk"
	FullDisk     Cause = "full_disk"
	StorageFault Cause = "storage_fault"

	NoLeader    Cause = "no_leader"
	NoMajority  Cause = "no_majority"
	NodeDown    Cause = "node_down"
	NodeAwaited Cause = "node_awaited"
	Rebuilding  Cause = "rebuilding"
	ReplicaLag  Cause = "replica_lag"
	LeaderChurn Cause = "leader_churn"
	FewVoters   Cause = "few_voters"
	EvenVoters  Cause = "even_voters"
)
