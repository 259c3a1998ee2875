package weir

import (
	"fmt"
	"strconv"
)

// ID names a message. IDs are unique, rise with time, are never reused and fit
// a signed BIGINT. In JSON an ID is a string, since a float cannot hold one.
type ID uint64

// ParseID reads an ID as [ID.String] writes it.
func ParseID(s string) (ID, error) {
	n, err := strconv.ParseUint(s, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%w: %.64q is not a message ID, which is a decimal number below 2^63", ErrInvalid, s)
	}
	return ID(n), nil
}

// String returns the ID in decimal.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 10) }

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := ParseID(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}

func convertIDs[To, From ~uint64](ids []From) []To {
	if len(ids) == 0 {
		return nil
	}
	converted := make([]To, len(ids))
	for i, id := range ids {
		converted[i] = To(id)
	}
	return converted
}
