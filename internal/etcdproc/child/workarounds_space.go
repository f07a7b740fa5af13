package child

import "go.etcd.io/etcd/server/v3/storage/schema"

// releaseFreedPages makes the pages that a compaction has freed count as free.
//
// bbolt releases a page only two commits after the one that freed it, and etcd's timer commits only if there are
// writes (backend.run in storage/backend/backend.go). A database that is full takes no writes. So it would seem
// full for ever, and nobody would see that a defragmentation helps.
func (m *member) releaseFreedPages() {
	const commits = 3
	m.useBackend(func() {
		backend := m.server.Backend()
		for range commits {
			tx := backend.BatchTx()
			tx.LockOutsideApply()
			tx.UnsafeCreateBucket(schema.Meta) // The bucket exists, so this counts as a write and changes nothing.
			tx.Unlock()
			backend.ForceCommit()
		}
	})
}
