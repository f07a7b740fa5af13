package config

import (
	"fmt"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// CheckEtcdInUse reports a file or a value in etcd-arg that would harm a running etcd.
// Load does not look at them, since they may be put in place after the daemon starts.
func (s *Settings) CheckEtcdInUse() error {
	err := child.CheckArgsInUse(s.EtcdArgs)
	if err == nil {
		return nil
	}
	row := slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == nameEtcdArg })
	return &Error{s.Effective[row].Source, fmt.Errorf("etcd-arg: %w", err)}
}
