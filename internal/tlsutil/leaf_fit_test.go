package tlsutil

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestACertificateFitsEveryMember(t *testing.T) {
	current := api.MemberInfo{Name: "current", Version: "2", Level: cluster.CurrentLevel}
	older := api.MemberInfo{Name: "node-b", Version: "1"}
	unheard := api.MemberInfo{Name: "node-c"}
	monitor := Leaf{Role: RoleMonitor}
	marked := Leaf{Role: RoleMonitor, CriticalMark: true}
	named := Leaf{Role: RoleClient}
	nameless := Leaf{Role: RoleClient, NoCommonName: true}

	for name, c := range map[string]struct {
		previous *Leaf
		asked    Leaf
		other    api.MemberInfo
		marked   bool
		refused  bool
		says     string
	}{
		"a monitor after the upgrade":       {previous: &marked, asked: monitor, other: current},
		"a monitor beside an older release": {asked: monitor, other: older, marked: true, says: "node-b"},
		"a marked monitor while a member is off": {
			previous: &marked, asked: monitor, other: unheard, marked: true, says: "node-c",
		},
		"a plain monitor while a member is off":  {previous: &monitor, asked: monitor, other: unheard},
		"no common name beside an older release": {asked: nameless, other: older, refused: true, says: "node-b"},
		"no common name, renewed with the flag":  {previous: &nameless, asked: nameless, other: current},
		"no common name, renewed without it": {
			previous: &nameless, asked: named, other: current, says: "--no-common-name",
		},
		"a common name beside an older release": {previous: &named, asked: named, other: older},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			if c.previous != nil {
				storeLeaf(t, inFolder(*c.previous, folder))
			}
			fitted, said, err := inFolder(c.asked, folder).FitTo([]api.MemberInfo{current, c.other})
			if err != nil {
				said = fmt.Sprint(err)
			}
			if fitted.CriticalMark != c.marked || (err != nil) != c.refused {
				t.Errorf("the mark is %t, and the error %v", fitted.CriticalMark, err)
			}
			if !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
				t.Errorf("it says %q", said)
			}
		})
	}
}

func inFolder(leaf Leaf, folder string) Leaf {
	leaf.Name = "app"
	leaf.Lifetime = time.Hour
	leaf.CertFile = filepath.Join(folder, "app.crt")
	leaf.KeyFile = filepath.Join(folder, "app.key")
	return leaf
}

func storeLeaf(t *testing.T, leaf Leaf) {
	t.Helper()
	issued, err := namedCA(t, "test").Obtain(leaf, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	if err := issued.Store(); err != nil {
		t.Fatal(err)
	}
}
