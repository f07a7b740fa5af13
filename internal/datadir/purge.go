package datadir

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// workshopName matches the folders that a recovery makes under recovery/.
var workshopName = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// NewStagingName names a folder for Recovery.
func NewStagingName() string { return rand.Text()[:26] }

// SweepStaging deletes the folders that recoveries have left, but for the named
// one. People keep files of their own under recovery/, and those stay.
func (d Dir) SweepStaging(but string) error {
	return removeMatching(d.Recovery(""), func(name string) bool {
		return name != but && workshopName.MatchString(name)
	})
}

// Purge deletes the given files of keys, the token and all etcd data. It leaves
// state.json, which is what keeps a retired machine from joining or founding
// again, and everything that the supervisor did not make.
func (d Dir) Purge(keyFiles []string) error {
	return testhook.Around("purge", func() error {
		for _, path := range slices.Concat(keyFiles, []string{d.Token(), d.Etcd(), d.EtcdStaging()}) {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
		if err := removeMatching(d.SetAsideRoot(), setAsideName.MatchString); err != nil {
			return err
		}
		if err := d.SweepStaging(""); err != nil {
			return err
		}
		for _, folder := range []string{d.PKI("issued"), d.PKI(""), d.TLS("")} {
			RemoveIfEmpty(folder)
		}
		return syncDir(string(d))
	})
}

// Leftovers names what a purge has left in the directory, beside the supervisor's
// own state and sockets.
func (d Dir) Leftovers() (names []string) {
	entries, _ := os.ReadDir(string(d))
	expected := []string{d.State(), d.APISocket(), d.ChildSocket(), d.join("lost+found")}
	for _, entry := range entries {
		if !slices.Contains(expected, d.join(entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Holds reports whether a folder is really in the directory: not behind a link
// that leads out of it, and not on a disk of its own, which others may share.
func (d Dir) Holds(folder string) bool {
	root, rootErr := filepath.EvalSymlinks(string(d))
	inner, innerErr := filepath.EvalSymlinks(folder)
	return rootErr == nil && innerErr == nil && Within(root, inner) && sameDisk(string(d), folder)
}

// removeMatching deletes some of a folder's entries, and the folder if that was all.
func removeMatching(folder string, ours func(name string) bool) error {
	entries, _ := os.ReadDir(folder)
	var errs []error
	for _, entry := range entries {
		if ours(entry.Name()) {
			errs = append(errs, os.RemoveAll(filepath.Join(folder, entry.Name())))
		}
	}
	RemoveIfEmpty(folder)
	return errors.Join(errs...)
}

// RemoveIfEmpty deletes an empty folder. Unlike os.Remove, it leaves a file or a
// link of that name alone.
func RemoveIfEmpty(folder string) { _ = syscall.Rmdir(folder) }
