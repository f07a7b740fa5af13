package etcdproc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

const (
	// viewTimeout keeps /db/info within its two seconds.
	viewTimeout = 1500 * time.Millisecond
	// changeTimeout ends the wait for a change that raft has dropped silently.
	changeTimeout = 3 * time.Second
	recordTimeout = time.Second
)

// View returns etcd's status as confirmed by a quorum after this call began,
// and whether the given member ID is spent.
func (m *Manager) View(ctx context.Context, about cluster.ID) (cluster.View, error) {
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	return call[cluster.View](ctx, m, child.PathView, about)
}

// Metrics returns etcd's own series.
func (m *Manager) Metrics(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	return call[string](ctx, m, child.PathMetrics, child.None{})
}

// Change makes one membership change. After an error its outcome is unknown.
func (m *Manager) Change(ctx context.Context, c cluster.Change) error {
	return send(ctx, m, "change:"+string(c.Kind), changeTimeout, child.PathChange, c)
}

// Record stores a node's record in etcd.
func (m *Manager) Record(ctx context.Context, r cluster.NodeRecord) error {
	return send(ctx, m, "record", recordTimeout, child.PathRecord, r)
}

// Forget deletes a node's record.
func (m *Manager) Forget(ctx context.Context, id cluster.ID) error {
	return send(ctx, m, "forget", recordTimeout, child.PathForget, id)
}

func send[In any](ctx context.Context, m *Manager, point string, timeout time.Duration, path string, in In) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return testhook.Around(point, func() error {
		_, err := call[child.None](ctx, m, path, in)
		return err
	})
}

func socketClient(dir datadir.Dir) *http.Client {
	return &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return datadir.Dial(ctx, dir.ChildSocket()) },
	}}
}

func call[Out, In any](ctx context.Context, m *Manager, path string, in In) (out Out, err error) {
	if state := m.Status().State; state != cluster.EtcdRunning {
		return out, fmt.Errorf("etcd is %s", state)
	}
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://child"+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	resp, err := m.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return out, fmt.Errorf("etcd did not answer: %w", wrapped.Err)
	} else if err != nil {
		return out, err
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return out, err
	}
	if resp.StatusCode != http.StatusOK {
		return out, errors.New(string(bytes.TrimSpace(body)))
	}
	return out, json.Unmarshal(body, &out)
}
