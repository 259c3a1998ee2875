// Package logpb is the commands of the log other than publishes and settles.
package logpb

// Voters returns the IDs of the members that vote.
func (m *Members) Voters() (ids []uint64) {
	for _, member := range m.GetMembers() {
		if member.GetVoter() {
			ids = append(ids, member.GetId())
		}
	}
	return ids
}

// ByID returns the member that has joined under an ID, or nil.
func (m *Members) ByID(id uint64) *Member {
	for _, member := range m.GetMembers() {
		if id != 0 && member.GetId() == id {
			return member
		}
	}
	return nil
}

// At returns the member at an address, or nil.
func (m *Members) At(address string) *Member {
	for _, member := range m.GetMembers() {
		if member.GetAddress() == address {
			return member
		}
	}
	return nil
}
