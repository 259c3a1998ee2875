// Package behaviour is the one test suite that every kind of broker must pass.
// It holds only tests. They use the public client, and each is named for the rule
// that it checks.
//
// A test calls run, or acrossRestarts if it stops the broker, and is run once for
// each entry of the table in kinds_test.go. To put a new kind of broker to the
// whole suite, add it to that table.
//
// On the cluster of three nodes, a stop is a failover. It is slow, so only the
// tests marked as telling run there unless -cluster is given. failover_test.go has
// the rules for clients that outlive a leader.
//
// Tests run in a [testing/synctest] bubble. Time is virtual there, so a test can
// say when something must happen, and a goroutine that outlives Close fails it.
// Only the tests that kill child processes use the real clock.
package behaviour
