package e2e

import (
	"path/filepath"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// A key file may come later, so the daemon starts without it. etcd does not.
func TestCrashesOnSoundDataTouchNothing(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(20)
	id := c.stop().record().MemberID
	key := filepath.Join(s.root, "jwt.key")
	c.Args = append(c.Args, "--etcd-arg", "auth-token=jwt,sign-method=HS256,priv-key="+key)
	c.start().waitFailure(cluster.EtcdFailed, "found no damage", "auth: invalid auth options", "config check")
	c.wantSame(id)

	s.write(key, "a key for signing tokens")
	s.waitFormed(a, b, c)
	c.wantSame(id)
	wantKeys(20, c)
}
