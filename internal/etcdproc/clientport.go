package etcdproc

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// complaintLasts is how long a line of etcd's log may explain a refused client.
	complaintLasts = 30 * time.Second
	// reservedDescriptors is how many descriptors etcd keeps from its clients. Once
	// they have all the others, it stops accepting and logs nothing.
	reservedDescriptors = 150
)

// NoteClientsRefused records whether the client port turns a valid client away.
// Status shows it until the next call, or until this child ends.
func (m *Manager) NoteClientsRefused(refused bool) {
	m.edit(func(s *cluster.EtcdStatus) {
		s.RefusesClients = refused && m.current != nil
	})
}

// ClientPortTrouble says why etcd may be turning clients away. It is empty if
// nothing is known.
func (m *Manager) ClientPortTrouble() string {
	m.mu.Lock()
	p := m.current
	m.mu.Unlock()
	if p == nil {
		return ""
	}
	if shortage := descriptorShortage(p.pid()); shortage != "" {
		return shortage
	}
	latest := m.relay.clientRefusal.Load()
	if latest == nil || time.Since(latest.at) > complaintLasts {
		return ""
	}
	return latest.text
}

// descriptorShortage is empty unless /proc shows that etcd has no descriptor for
// another client.
func descriptorShortage(pid int) string {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	limits, err := proc.Limits()
	if err != nil {
		return ""
	}
	open, err := proc.FileDescriptorTargets()
	if err != nil {
		return ""
	}
	return describeShortage(open, limits.OpenFiles)
}

// describeShortage takes what each open descriptor leads to, as /proc names it.
func describeShortage(open []string, limit uint64) string {
	var sockets uint64
	for _, target := range open {
		if strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	switch {
	case uint64(len(open)) >= limit:
		return fmt.Sprintf("etcd has used all of its %d file descriptors", limit)
	case sockets+reservedDescriptors >= limit:
		return fmt.Sprintf("etcd has used all of its %d file descriptors, apart from %d that it keeps from clients",
			limit, reservedDescriptors)
	}
	return ""
}
