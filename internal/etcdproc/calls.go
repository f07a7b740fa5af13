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
	// viewTimeout keeps /db/info within its two seconds, and outlasts the child's own.
	viewTimeout = 1600 * time.Millisecond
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
func (m *Manager) Record(ctx context.Context, r cluster.MemberRecord) error {
	return send(ctx, m, "record", recordTimeout, child.PathRecord, r)
}

// Forget deletes a node's record.
func (m *Manager) Forget(ctx context.Context, id cluster.ID) error {
	return send(ctx, m, "forget", recordTimeout, child.PathForget, id)
}

// Pause holds this member's client requests for a change of leader.
func (m *Manager) Pause(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	_, _ = call[child.None](ctx, m, child.PathPause, child.None{})
}

// Compact drops the whole cluster's history before a revision.
func (m *Manager) Compact(ctx context.Context, revision int64) error {
	return send(ctx, m, "compact", cluster.ChoreTimeout, child.PathCompact, revision)
}

// Defragment rewrites this member's database, and returns its new figures.
func (m *Manager) Defragment(ctx context.Context) (cluster.EtcdGauges, error) {
	if err := m.cfg.Spec.Dir.CheckRoom(string(m.cfg.Spec.Dir), m.Status().DBInUse); err != nil {
		return cluster.EtcdGauges{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.ChoreTimeout)
	defer cancel()
	return call[cluster.EtcdGauges](ctx, m, child.PathDefragment, child.None{})
}

// SetAlarm raises or clears an alarm for the whole cluster.
func (m *Manager) SetAlarm(ctx context.Context, alarm cluster.Alarm, on bool) error {
	return send(ctx, m, "alarm", changeTimeout, child.PathAlarm, child.AlarmChange{Alarm: alarm, On: on})
}

// Snapshot streams this member's database, in etcd's snapshot format.
func (m *Manager) Snapshot(ctx context.Context) (stream io.ReadCloser, size int64, err error) {
	resp, err := m.post(ctx, child.PathSnapshot, nil)
	if err != nil {
		return nil, 0, err
	}
	return resp.Body, resp.ContentLength, nil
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
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	resp, err := m.post(ctx, path, body)
	if err != nil {
		return out, err
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return out, err
	}
	return out, json.Unmarshal(body, &out)
}

// post returns the child's reply if that is a success.
func (m *Manager) post(ctx context.Context, path string, body []byte) (*http.Response, error) {
	if state := m.Status().State; state != cluster.EtcdRunning {
		return nil, fmt.Errorf("etcd is %s", state)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://child"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := m.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("etcd did not answer: %w", wrapped.Err)
	} else if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return nil, errors.New(datadir.Readable(string(bytes.TrimSpace(text))))
}
