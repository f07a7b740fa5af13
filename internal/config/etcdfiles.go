package config

import (
	"fmt"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// CheckEtcdFiles reports a file that etcd-arg names and that etcd could not use now.
// Load does not look at them, since they may be put in place after the daemon starts.
func (s *Settings) CheckEtcdFiles() error {
	err := child.CheckArgFiles(s.EtcdArgs)
	if err == nil {
		return nil
	}
	row := slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == nameEtcdArg })
	return &Error{s.Effective[row].Source, fmt.Errorf("etcd-arg: %w", err)}
}
