package e2e

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func TestRollingUpgradeLosesNoWrite(t *testing.T) {
	s := newSite(t)
	newer := filepath.Join(s.root, "newer")
	if out, err := exec.Command("go", "build", "-tags", "testhooks", "-ldflags", "-s -X main.version=99.0.0", "-o", newer, "../cmd/supervisor").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	nodes := s.formEqual(3, 0)
	client := nodes[0].etcd(nodes[0].ClientURL(), nodes[1].ClientURL(), nodes[2].ClientURL())
	var acknowledged sync.Map
	next := 0
	// A request to the very node that stops may fail; one that succeeds must last.
	stop := s.repeat(time.Millisecond, func(ctx context.Context) error {
		next++
		if _, err := client.Put(ctx, fmt.Sprint("/written/", next), ""); err == nil {
			acknowledged.Store(fmt.Sprint("/written/", next), true)
		}
		return nil
	})
	for _, n := range nodes {
		id := n.record().MemberID
		s.want(n.cli("wait", "--safe-to-stop"), 0)
		n.stop().Command = []string{newer}
		s.want(n.start().cli("wait"), 0)
		n.wantSame(id)
	}
	stop()
	nodes[0].waitInfo("the new version", func(info cluster.Info) bool {
		return !slices.ContainsFunc(info.Members, func(m cluster.MemberInfo) bool { return m.Version != "99.0.0" })
	})
	stored := must(client.Get(s.briefly(), "/written/", withPrefix, clientv3.WithKeysOnly())).Kvs
	for _, kv := range stored {
		acknowledged.Delete(string(kv.Key))
	}
	for key := range acknowledged.Range {
		t.Error("lost", key)
	}
	if len(stored) == 0 {
		t.Error("nothing was written")
	}
}

var addFixture = flag.Bool("add-fixture", false, "store a data directory of the current format in testdata, unless there is one")

const fixtureKeys = 150

// TestEveryReleasedFormatOpens starts today's binary on a data directory of each
// format. A fixture is never changed or made again. Its keys and its token, which
// is that of all these tests, protect nothing.
func TestEveryReleasedFormatOpens(t *testing.T) {
	t.Parallel()
	for format := 1; format <= joinflow.Format; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			s, fixture := newSite(t), fmt.Sprintf("testdata/format-%d.tar.gz", format)
			if _, err := os.Stat(fixture); err != nil && *addFixture && format == joinflow.Format {
				s.makeFixture(fixture)
			}
			a := s.add("a")
			s.unpack(fixture, string(a.Dir))
			stored, token := a.record(), s.read(a.Dir.Token())
			a.Env = nil
			if info := a.start().waitListed("a"); info.ClusterID != stored.ClusterID || a.record().MemberID != stored.MemberID || a.record().NodeID != stored.NodeID {
				t.Fatalf("%+v became %+v", stored, a.record())
			}
			if a.countLog("derived it again") > 0 || len(a.record().Lineage) != 1 {
				t.Error("state.json was not read whole")
			}
			s.want(a.cli("token", "show"), 0, token)
			s.want(a.cli("cert", "list"), 0, "app")
			b := s.joiner("b", a).start()
			s.waitFormed(a, b)
			wantKeys(fixtureKeys+1, a, b)

			bare := s.add("bare")
			bare.restore(must(filepath.Glob(a.Dir.Snapshots(datadir.DefaultSnapshots) + "/manual-*.db"))[0], "--token", secret)
			wantKeys(fixtureKeys, bare.start().waitVoter())
			s.want(bare.cli("token", "show"), 0, token)
		})
	}
}

// makeFixture stores a node that has been restored, and then killed with a write
// in its log.
func (s *site) makeFixture(path string) {
	a := s.alone().fill(fixtureKeys)
	a.issue("app", tlsutil.RoleClient)
	a.restore(a.save())
	s.waitRecords(a, 1)
	s.want(a.cli("snapshot", "save"), 0)
	a.put("/data/last")
	a.Kill()
	s.must(errors.Join(os.RemoveAll(a.Dir.SetAsideRoot()), os.MkdirAll(filepath.Dir(path), 0o755)))
	file := must(os.Create(path))
	zipped := must(gzip.NewWriterLevel(file, gzip.BestCompression))
	archive, root := tar.NewWriter(zipped), os.DirFS(string(a.Dir))
	s.must(fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(name, ".tmp") {
			return err
		}
		text := must(fs.ReadFile(root, name))
		s.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(text))}))
		_, err = archive.Write(text)
		return err
	}))
	s.must(errors.Join(archive.Close(), zipped.Close(), file.Close()))
}

func (s *site) unpack(path, into string) {
	s.Helper()
	archive := tar.NewReader(must(gzip.NewReader(strings.NewReader(s.read(path)))))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		s.must(err)
		s.must(datadir.WriteFile(filepath.Join(into, header.Name), must(io.ReadAll(archive)), 0o600))
	}
}
