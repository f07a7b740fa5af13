package child

import (
	"crypto/sha256"
	"io"
	"net/http"
	"strconv"
	"time"
)

// snapshotStallLimit is how long the reader of a snapshot may take nothing. While a snapshot is open no freed page is
// used again, and the database would grow up to its quota.
const snapshotStallLimit = time.Minute

// snapshot sends the database and then its SHA-256, which is etcd's snapshot format. It needs no quorum, because the
// copy of the last member left is worth having.
func (m *member) snapshot(w http.ResponseWriter, _ *http.Request) {
	m.databaseFile.RLock()
	defer m.databaseFile.RUnlock()
	snapshot := m.server.Backend().Snapshot()
	defer func() { _ = snapshot.Close() }()
	// The write deadline stays on the connection, so no later call may use it.
	w.Header().Set("Connection", "close")
	w.Header().Set("Content-Length", strconv.FormatInt(snapshot.Size()+sha256.Size, 10))
	hash := sha256.New()
	if _, err := snapshot.WriteTo(io.MultiWriter(deadlineWriter{w}, hash)); err != nil {
		return // The reader finds the body too short.
	}
	_, _ = w.Write(hash.Sum(nil))
}

// deadlineWriter gives each write snapshotStallLimit.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(snapshotStallLimit))
	return w.ResponseWriter.Write(data)
}
