package devcluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	infoTimeout = 5 * time.Second
	// formedPoll is how often WaitFormed asks.
	formedPoll = 20 * time.Millisecond
)

// ErrExited means that a node's process has ended.
var ErrExited = errors.New("exited")

// Info asks the node for /db/info.
func (n *Node) Info(ctx context.Context) (api.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, infoTimeout)
	defer cancel()
	return apiclient.New(n.Dir).Info(ctx)
}

// Formed returns nil if the nodes are all the members of one cluster, and each of them
// sees all as reachable voters. Otherwise it says what is missing.
func Formed(ctx context.Context, nodes ...*Node) error {
	// An exit is reported first, because waiting does not help with it.
	for _, n := range nodes {
		if !n.Running() {
			return fmt.Errorf("%s %w", n.Name, ErrExited)
		}
	}
	var clusterID cluster.ID
	for _, n := range nodes {
		info, err := n.Info(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		if clusterID != 0 && info.ClusterID != clusterID {
			return fmt.Errorf("%s is in cluster %s, and %s in %s", n.Name, info.ClusterID, nodes[0].Name, clusterID)
		}
		clusterID = info.ClusterID
		if len(info.Members) != len(nodes) {
			return fmt.Errorf("%s lists %d members, not %d", n.Name, len(info.Members), len(nodes))
		}
		for _, member := range info.Members {
			if member.IsLearner || !member.Reachable {
				return fmt.Errorf("%s does not see %s as a reachable voter", n.Name, member.Name)
			}
		}
	}
	return nil
}

// WaitFormed waits until Formed returns nil, a node exits or ctx ends.
func WaitFormed(ctx context.Context, nodes ...*Node) error {
	for {
		// The end of ctx must not cut this short: its answer says what was still missing.
		err := Formed(context.WithoutCancel(ctx), nodes...)
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		select {
		case <-time.After(formedPoll):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}
