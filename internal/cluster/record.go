package cluster

// Departure says why a node is no longer listed.
type Departure string

// The departures. A removal with no recorded reason counts as an eviction.
const (
	// DepartureEvicted lets the node come back by itself.
	DepartureEvicted Departure = "evicted"
	// DepartureRemoved keeps it out until an operator runs `rejoin`.
	DepartureRemoved Departure = "removed"
)

// RecordPrefix is the only part of the keyspace that the supervisor writes.
const RecordPrefix = "/etcd-supervisor/"

// MemberRecord is what etcd stores about the node behind a member ID. Any client
// may delete it, and a former member without a record counts as evicted.
type MemberRecord struct {
	MemberID      ID        `json:"memberID"`
	NodeID        NodeID    `json:"nodeID,omitempty"`
	Name          string    `json:"name"`
	SupervisorURL string    `json:"supervisorURL,omitempty"`
	Departure     Departure `json:"departure,omitempty"`
}

// Record returns the member's record, with the given departure or none.
func (m Member) Record(departure Departure) MemberRecord {
	return MemberRecord{
		MemberID:      m.ID,
		NodeID:        m.NodeID,
		Name:          m.Name,
		SupervisorURL: m.SupervisorURL,
		Departure:     departure,
	}
}

// FindRecord returns the record of the member with this ID.
func FindRecord(records []MemberRecord, id ID) (MemberRecord, bool) {
	for _, record := range records {
		if record.MemberID == id {
			return record, true
		}
	}
	return MemberRecord{}, false
}
