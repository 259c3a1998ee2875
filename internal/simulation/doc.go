// Package simulation tests the promise that nothing confirmed is ever lost. It
// holds only tests.
//
// TestSimulation runs the real broker on a file system that can lose power, in
// virtual time. A seed plans a series of lives, each one run of the process,
// in which publishers, consumers and an operator work until a power cut, a kill
// or a Close ends it. On the way, calls to the disk fail, the disk fills and
// the clock is stepped. A ledger keeps what the clients were told. It judges
// every delivery, and an audit compares it with all that the broker holds after
// each recovery. The last life has no faults, and must drain the queue.
//
// TestCluster gives the same clients, ledger and audit to each term of three
// nodes. Episodes bring a bad network, partitions, power cuts of one node or of
// all, failed and hanging calls, full disks, clock steps and changes of members.
// One node at a time may be wounded, by a flipped bit or a wipe. The cluster must
// heal by itself, no other node may find damage, and the replicas must agree.
//
// A seed fixes the plan and each client's choices, but not the order in which
// goroutines run, so a failure may take several tries to repeat:
//
//	go test ./internal/simulation -run Simulation -first-seed 1234 -seeds 1 -count 100
//	go test ./internal/simulation -run Simulation -first-seed 10000 -seeds 5000 -v
//	go test ./internal/simulation -run Cluster -first-seed 10000 -seeds 1000 -v
//
// The other tests each stage one fault. Those behind the build tag smalldisk
// fill a real file system, which should be empty and of 16 to 256 MiB:
//
//	WEIR_SMALL_DISK=/mnt/small go test -tags smalldisk ./internal/simulation -run RealDisk
package simulation
