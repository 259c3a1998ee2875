package api

import (
	"math"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// UnixNanos converts a time from outside, clamping those that do not fit.
func UnixNanos(t *timestamppb.Timestamp) int64 {
	const lastSecond = math.MaxInt64/1_000_000_000 - 3
	return min(max(t.GetSeconds(), 0), lastSecond)*1e9 + int64(t.GetNanos())
}
