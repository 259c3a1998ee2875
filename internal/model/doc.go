// Package model holds no code but its tests, which run seeded mixes of every
// queue feature against a real broker and a plain reference model, and compare
// the two after each step.
//
// The model is slices and linear scans, and shares no logic with the engine.
// Where the rules leave the broker a choice, such as a retry's jitter, the model
// checks that the choice is allowed and then follows it.
//
//	go test ./internal/model -seeds 5000       # more seeds
//	go test ./internal/model -first 7 -seeds 1 # one seed again
package model
