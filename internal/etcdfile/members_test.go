package etcdfile

import (
	"context"
	"os"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// write stores a client's write of a key at this revision.
func (f files) write(revision int64, key, value string) {
	storedKey := mvcc.RevToBytes(mvcc.Revision{Main: revision}, mvcc.NewRevBytes())
	storedValue := must(proto.Marshal(&mvccpb.KeyValue{Key: []byte(key), Value: []byte(value)}))
	f.put("key", string(storedKey), string(storedValue))
}

func TestMembersComeWithTheirLatestRecords(t *testing.T) {
	f := newFiles(t)
	f.put("members", "b2", `{"id":178,"name":"b","peerURLs":["https://b:2380"],"isLearner":true}`)
	f.put("members", "a1", `{"id":161,"name":"a","peerURLs":["https://a:2380"],"clientURLs":["https://a:2379"]}`)
	f.write(2, "/etcd-supervisor/members/a1", `{"memberID":"a1","name":"a","supervisorURL":"https://old:9345"}`)
	f.write(3, "/etcd-supervisor/members/a1", `{"memberID":"a1","name":"a","supervisorURL":"https://a:9345"}`)
	f.write(4, "/etcd-supervisor/members/c3", `{"memberID":"c3","name":"not-listed"}`)

	voter := cluster.Member{ID: 0xa1, Name: "a"}
	voter.PeerURL = "https://a:2380"
	voter.ClientURL = "https://a:2379"
	voter.SupervisorURL = "https://a:9345"
	learner := cluster.Member{ID: 0xb2, Name: "b", Learner: true}
	learner.PeerURL = "https://b:2380"
	want := cluster.Members{voter, learner}
	if got := must(Members(t.Context(), f.dir)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestADamagedOrMissingDatabaseHasNoMembers(t *testing.T) {
	f := newFiles(t)
	f.put("members", "a1", `{"id":161,"name":"a"}`)
	// The first two pages say where everything is. They stay, so that the file still opens.
	headers := int64(2 * os.Getpagesize())
	overwrite(f.database, headers, int(must(os.Stat(f.database)).Size()-headers))

	if members, err := Members(t.Context(), f.dir); members != nil || err != nil {
		t.Errorf("damaged: got %+v, %v", members, err)
	}

	must(0, os.Remove(f.database))
	if members, err := Members(t.Context(), f.dir); members != nil || err != nil {
		t.Errorf("missing: got %+v, %v", members, err)
	}
}

func TestAHelperThatDoesNotFinishIsNoEmptyMemberList(t *testing.T) {
	f := newFiles(t)
	f.put("members", "a1", `{"id":161,"name":"a"}`)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Members(ended, f.dir); err == nil {
		t.Error("no error")
	}
}
