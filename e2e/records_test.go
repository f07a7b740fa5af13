package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestJunkAmongTheRecordsDisturbsNothingAndStays(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(0)
	s.waitRecords(a, 3)
	client := a.etcd()
	const (
		prefix   = cluster.RecordPrefix + "members/"
		batches  = 33
		perBatch = 128
	)
	for batch := range batches {
		var puts []clientv3.Op
		for i := range perBatch {
			// Most sort before the real keys. The others look like records of evicted nodes.
			id := cluster.ID(1 + batch*perBatch + i)
			key, value := fmt.Sprint(prefix, "0", id), "not JSON"
			if i%32 == 0 {
				key, value = prefix+id.String(), fmt.Sprintf(`{"memberID":"%s","name":"a"}`, id)
			}
			puts = append(puts, clientv3.OpPut(key, value))
		}
		must(client.Txn(s.Context()).Then(puts...).Commit())
	}
	ownKey := prefix + a.record().MemberID.String()
	must(client.Put(s.Context(), ownKey, strings.Repeat("x", 1<<20)))

	var revision int64
	var changedAt time.Time
	s.eventually("the record to be put right, and the cluster to write no more", func() error {
		resp, err := client.Get(s.briefly(), ownKey)
		if err != nil {
			return err
		}
		if resp.Header.Revision != revision {
			revision, changedAt = resp.Header.Revision, time.Now()
		}
		if time.Since(changedAt) < 2*time.Second || !strings.Contains(string(resp.Kvs[0].Value), a.URL()) {
			return errors.New("not yet")
		}
		return nil
	})

	c.stop()
	s.eventually("c to be removed", func() error {
		if r := a.cli("member", "remove", "c", "--yes"); r.code != 0 {
			return errors.New(r.stderr)
		}
		return nil
	})
	s.waitFormed(a, b)
	c.start().waitFailure(problem.Removed)
	s.waitRecords(a, 3+batches*perBatch)
}
