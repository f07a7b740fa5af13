package main

import (
	"context"
	"time"
)

const (
	// settleFor is how long a cluster gets to finish its start, before it counts as idle.
	settleFor = 5 * time.Second
	idleFor   = 10 * time.Second
)

// idleProcess is a process, and what it had used when the measure began.
type idleProcess struct {
	name    string
	pid     int
	cpu     time.Duration
	written float64
}

// idle measures what five nodes use without clients. Each node gives one sample.
func (b *bench) idle() {
	for _, of := range []side{ours, plain} {
		s := b.newSite(of)
		s.measureIdle(s.running(5))
		s.close()
	}
}

func (s *site) measureIdle(nodes []*node) {
	time.Sleep(settleFor)
	processes := s.processesOf(nodes)
	client := s.client(nodes[0])
	raftIndex := func() uint64 { return must(client.Status(context.Background(), nodes[0].ClientURL())).RaftIndex }

	firstIndex := raftIndex()
	for _, p := range processes {
		p.cpu = cpuTime(p.pid)
		p.written = bytesWritten(p.pid)
	}
	time.Sleep(idleFor)
	for _, p := range processes {
		s.note(p.name+": CPU", "% of a core", 100*float64(cpuTime(p.pid)-p.cpu)/float64(idleFor))
		s.note(p.name+": resident", "MB", residentMB(p.pid))
		s.note(p.name+": written to disk", "bytes", bytesWritten(p.pid)-p.written)
	}
	s.note("Idle cluster: raft entries", "count", float64(raftIndex()-firstIndex))
}

func (s *site) processesOf(nodes []*node) []*idleProcess {
	var processes []*idleProcess
	for _, n := range nodes {
		etcdPID := n.PID()
		if s.side == ours {
			processes = append(processes, &idleProcess{name: "Idle supervisor", pid: n.PID()})
			etcdPID = n.ChildPID()
		}
		processes = append(processes, &idleProcess{name: "Idle etcd", pid: etcdPID})
	}
	return processes
}
