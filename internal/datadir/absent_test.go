package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/moby/sys/mountinfo"
)

func TestAbsent(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	in := func(name string) string { return filepath.Join(root, name) }
	plan := mountPlan{fstab: in("fstab"), unitFolders: []string{root}}
	fstab := fmt.Sprintf("# /dev/a %s ext4\n\nproc /proc proc\n/dev/b none swap\n"+
		"/dev/c\t%s/ ext4 nofail\n/dev/d %s ext4\n",
		in("commented"), in("disk"), in(`two\040words`))
	fstab += fmt.Sprintf("%[1]s %[1]s none bind,noexec\n/dev/e %s ext4\n/dev/f %s ext4 ro,noauto\n",
		in("self-bound"), in("linked-point"), in("by-hand"))
	unitOf := func(name string) string { return unit.UnitNamePathEscape(in(name)) + ".mount" }
	for _, used := range []string{"disk/used", "by-hand/used", "by-unit/used", "enabled/used"} {
		check(t, WriteFile(Dir(in(used)).State(), nil, 0o600))
	}
	check(t, errors.Join(
		os.WriteFile(plan.fstab, []byte(fstab), 0o600),
		os.WriteFile(in(unitOf("by-unit")), nil, 0o600),
		os.WriteFile(in(unitOf("enabled")), nil, 0o600),
		WriteFile(in("local-fs.target.wants/"+unitOf("enabled")), nil, 0o600),
		os.WriteFile(in(unitOf("bound-by-unit")), []byte("[Mount]\nWhat="+in("bound-by-unit")+"\n"), 0o600),
		os.Symlink(os.DevNull, in(unitOf("masked"))),
		os.Symlink("real-point", in("linked-point")),
		os.Symlink(in("disk"), in("link")),
		os.Symlink(in("nowhere"), in("dangling")),
	))
	for path, want := range map[string]string{
		in("plain/new"):     "",
		in("commented"):     "",
		in("masked"):        "",
		in("disk2"):         "",
		"/proc/sys":         "",
		in("self-bound"):    "",
		in("bound-by-unit"): "",
		in("by-hand/used"):  "",
		in("by-unit/used"):  "",
		in("disk"):          "fstab says",
		in("disk/used"):     "fstab says",
		in("by-hand/new"):   "fstab says",
		in("real-point"):    "fstab says",
		in("enabled/used"):  ".mount says",
		in("disk/etcd"):     "fstab says",
		in("link/etcd"):     "fstab says",
		in("two words"):     "fstab says",
		in("by-unit/etcd"):  ".mount says",
		in("dangling"):      "is a link",
		in("dangling/etcd"): "is a link",
	} {
		got := plan.absent(path)
		if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %v, want %q", path, got, want)
		}
	}
}

func TestASandboxsBindMountIsNoDisk(t *testing.T) {
	mounts := []*mountinfo.Info{
		{ID: 1, Major: 8, Root: "/", Mountpoint: "/"},
		{ID: 2, Parent: 1, Major: 8, Root: "/srv/sandboxed", Mountpoint: "/srv/sandboxed"},
		{ID: 3, Parent: 1, Major: 8, Root: "/elsewhere", Mountpoint: "/srv/bound"},
		{ID: 4, Parent: 1, Major: 9, Root: "/", Mountpoint: "/srv/disk"},
		{ID: 5, Parent: 4, Major: 9, Root: "/", Mountpoint: "/srv/disk"},
	}
	for folder, want := range map[string]bool{
		"/srv":           false,
		"/srv/sandboxed": false,
		"/srv/bound":     true,
		"/srv/disk":      true,
	} {
		if got := hasOwnMount(mounts, folder); got != want {
			t.Errorf("%s: got %v", folder, got)
		}
	}
}
