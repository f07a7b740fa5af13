package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// The daemon starts without a key file that an etcd-arg names, because the file may come
// later. etcd cannot, and crashes. Its data is sound, so the node must leave it alone.
func TestCrashesOnSoundDataTouchNothing(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(20)
	id := c.stop().record().MemberID
	key := filepath.Join(s.root, "jwt.key")
	c.Args = append(c.Args, "--etcd-arg", "auth-token=jwt,sign-method=HS256,priv-key="+key)
	c.start().waitFailure(problem.EtcdFailed, "found no damage", "auth: invalid auth options", "config check")
	c.wantSame(id)
	check := append([]string{"config", "check", "--data-dir", string(c.Dir)}, c.Args...)
	s.want(s.supervisor(check...), 78, key, "no such file")

	s.write(key, "a key for signing tokens")
	s.want(s.supervisor(check...), 0)
	s.waitFormed(a, b, c)
	c.wantSame(id)
	wantKeys(20, c)
}

func TestMistypedCipherSuiteIsABadSetting(t *testing.T) {
	s := newSite(t)
	a := s.founder("--etcd-arg", "cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA265")
	s.want(s.supervisor(a.ServerArgs()...), 78, "SHA265", "not a cipher suite")
}

func TestLockedDatabaseIsNamed(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(20).stop()
	id := a.record().MemberID
	holder := fmt.Sprintf("%s is locked by process %d", a.dbFile(), os.Getpid())

	// The program that holds the lock could be defragmenting into this file, so the node
	// must keep it until the lock is free.
	leftover := s.write(a.dbFile()+".tmp.4711", "half of a copy")
	db := must(bbolt.Open(a.dbFile(), 0o600, nil))
	defer db.Close()
	s.want(a.cli("force-quorum", "--yes"), 1, holder)
	a.start().waitFailure(problem.EtcdFailed, "another program has locked", holder)
	must(os.Stat(leftover))

	s.must(db.Close())
	wantKeys(20, a.waitVoter())
	a.wantSame(id)
	s.want(a.cli("snapshot", "verify", a.dbFile(), "--skip-hash-check"), 1, "a running node's etcd", "snapshot save")
	if _, err := os.Stat(leftover); err == nil {
		t.Fatal("the leftover of a defragmentation is still there")
	}
}
