package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// setAsideName matches the folders that the join loop makes under set-aside/: a
// time, who decided, and why. Anything else there is somebody's own, such as a
// copy that was renamed to keep it.
var setAsideName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{3}Z-(auto|operator)-[a-z]+$`)

// isAutomatic reports whether a folder under set-aside/ may be pruned.
func isAutomatic(name string) bool {
	return setAsideName.MatchString(name) && strings.Contains(name, "-auto-")
}

const keptAutomatic = 3

func (d Dir) trust() []string {
	return []string{filepath.Dir(d.PKI("x")), filepath.Dir(d.TLS("x")), d.Token()}
}

// SetAside moves etcd's data, and on request the keys and the token, into
// set-aside/name. Called again after a crash, it moves what is left.
func (d Dir) SetAside(name string, withTrust bool) error {
	paths := []string{d.Etcd()}
	if withTrust {
		paths = append(paths, d.trust()...)
	}
	target := filepath.Join(d.SetAsideRoot(), name)
	for _, path := range paths {
		if !exists(path) {
			continue
		}
		if err := MakeDir(target); err != nil {
			return err
		}
		to := filepath.Join(target, filepath.Base(path))
		for exists(to) { // A restart between two moves may have derived a file again.
			to += "+"
		}
		if err := Rename(path, to); err != nil {
			return err
		}
	}
	return d.prune(name)
}

// prune keeps the newest automatic copies. Names begin with their time, but the
// one just made is newest whatever the clock said.
func (d Dir) prune(newest string) error {
	entries, err := os.ReadDir(d.SetAsideRoot())
	if err != nil {
		return nil //nolint:nilerr // Nothing was ever set aside.
	}
	keep := keptAutomatic
	var older []string
	for _, e := range entries {
		switch {
		case !isAutomatic(e.Name()):
		case e.Name() == newest:
			keep--
		default:
			older = append(older, e.Name())
		}
	}
	slices.Sort(older)
	for _, name := range older[:max(0, len(older)-keep)] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.SetAsideRoot(), name)))
	}
	return err
}

// KeepKeys stores CAs that are about to be replaced, as an operator's copy.
func (d Dir) KeepKeys(trust []byte, now time.Time) (path string, err error) {
	path = filepath.Join(d.SetAsideRoot(), now.UTC().Format("20060102T150405.000Z")+"-operator-keys", "authority.json")
	return Readable(path), WriteFile(path, trust, 0o600)
}

// WasUsed reports whether the directory shows any trace of an earlier cluster.
func (d Dir) WasUsed() bool {
	return slices.ContainsFunc(append(d.trust(), d.State(), d.SetAsideRoot()), func(path string) bool {
		entries, err := os.ReadDir(path)
		// Provisioning tools create empty folders, to mount them.
		return exists(path) && (err != nil || len(entries) > 0)
	})
}
