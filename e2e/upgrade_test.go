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
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// writeThrough keeps writing through all the nodes. The returned function stops
// that, and checks that every acknowledged write is there.
func (s *site) writeThrough(nodes ...*node) (stop func()) {
	var endpoints []string
	for _, n := range nodes {
		endpoints = append(endpoints, n.ClientURL())
	}
	client := nodes[0].etcd(endpoints...)
	acknowledged := map[string]bool{}
	attempts := 0
	// A request to the very node that stops may fail; one that succeeds must last.
	stopWriter := s.repeat(time.Millisecond, func(ctx context.Context) error {
		attempts++
		key := fmt.Sprint("/written/", attempts)
		if _, err := client.Put(ctx, key, ""); err == nil {
			acknowledged[key] = true
		}
		return nil
	})
	return func() {
		s.Helper()
		stopWriter()
		if len(acknowledged) == 0 {
			s.Error("nothing was written")
		}
		for _, kv := range must(client.Get(s.briefly(), "/written/", withPrefix, clientv3.WithKeysOnly())).Kvs {
			delete(acknowledged, string(kv.Key))
		}
		for key := range acknowledged {
			s.Error("lost", key)
		}
	}
}

// restartOn takes one step of a rolling restart, as the docs describe it.
func (n *node) restartOn(program string) {
	n.Helper()
	id := n.record().MemberID
	n.want(n.cli("wait", "--safe-to-stop"), 0)
	n.stop().Command = []string{program}
	n.want(n.start().cli("wait"), 0)
	n.wantSame(id)
}

// The upgrade from the released binary is among the system tests, as it needs git.
func TestRollingRestartLosesNoWrite(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 0)
	stopWriting := s.writeThrough(nodes...)
	for _, n := range nodes {
		n.restartOn(binary)
	}
	stopWriting()
}

var addFixture = flag.Bool("add-fixture", false,
	"store a data directory of the current format in testdata, unless there is one")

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
			info := a.start().waitListed("a")
			if info.ClusterID != stored.ClusterID || a.record().MemberID != stored.MemberID ||
				a.record().NodeID != stored.NodeID {
				t.Fatalf("%+v became %+v", stored, a.record())
			}
			if a.countLog("derived it again") > 0 || len(a.record().History) != 1 {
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
