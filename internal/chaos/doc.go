// Package chaos holds only tests. They run three weir serve processes on loopback,
// kill, freeze, wipe and cut them off under load, and check what the clients saw
// against the queue's promises. They need Linux and the build tag storm:
//
//	go test -tags storm -v -timeout 30m ./internal/chaos -rounds 100 -seed 1
//
// With -artifacts, the nodes' logs and a picture of any history that fails are kept.
package chaos
