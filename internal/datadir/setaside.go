package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// AutomaticMark is in the name of every copy that may be pruned.
const AutomaticMark = "-auto-"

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
		case !strings.Contains(e.Name(), AutomaticMark):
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

// Purge deletes the keys, the token and all etcd data. It leaves state.json,
// which is what keeps a retired machine from joining or founding again.
func (d Dir) Purge() error {
	return testhook.Around("purge", func() error {
		for _, path := range append(d.trust(), d.Etcd(), d.SetAsideRoot(), d.Recovery(""), d.Snapshots(DefaultSnapshots)) {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
		return syncDir(string(d))
	})
}

// WasUsed reports whether the directory shows any trace of an earlier cluster.
func (d Dir) WasUsed() bool {
	return slices.ContainsFunc(append(d.trust(), d.State(), d.SetAsideRoot()), func(path string) bool {
		entries, err := os.ReadDir(path)
		// Provisioning tools create empty folders, to mount them.
		return exists(path) && (err != nil || len(entries) > 0)
	})
}
