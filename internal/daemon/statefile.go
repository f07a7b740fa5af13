package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// ReadStateFile reads state.json, for the daemon or for a command.
func ReadStateFile(dir datadir.Dir) (joinflow.StateFile, error) {
	text, err := os.ReadFile(dir.State())
	if err != nil {
		return joinflow.StateFile{}, datadir.ReadableError(err)
	}
	record, err := joinflow.ParseStateFile(text)
	if err != nil {
		return joinflow.StateFile{}, fmt.Errorf("%s: %w", datadir.Readable(dir.State()), err)
	}
	return record, nil
}

// loadStateFile returns the record to start from, and whether it is on disk as such.
func loadStateFile(s *config.Settings, log zerolog.Logger, offline bool) (record joinflow.StateFile, stored bool, err error) {
	record, err = ReadStateFile(s.DataDir)
	_, unreadable := errors.AsType[*fs.PathError](err)
	if errors.Is(err, joinflow.ErrNewerFormat) || unreadable && !errors.Is(err, fs.ErrNotExist) {
		return record, false, err
	}
	if stored = err == nil; !stored {
		fault := err
		if record, err = deriveStateFile(s); err != nil {
			return record, false, err
		}
		if record.MustNotFound {
			log.Warn().Err(fault).Str("phase", string(record.Phase)).Msg("state.json is missing or damaged; derived it again from the rest of the data directory")
		}
	}
	if record.Phase == cluster.PhaseDiscovering && !record.MustNotFound && !offline {
		if err := s.CheckNew(); err != nil {
			return record, false, err
		}
	}
	if s.NodeName != "" && s.NodeName != record.Name {
		renamed, ok := record.Renamed(s.NodeName)
		if !ok {
			log.Warn().Msgf("node-name %s belongs to another member; this node stays %s", s.NodeName, record.Name)
		}
		record, stored = renamed, stored && !ok
	}
	return record, stored, nil
}

func deriveStateFile(s *config.Settings) (joinflow.StateFile, error) {
	data, err := etcdproc.Inspect(s.DataDir)
	if err != nil {
		return joinflow.StateFile{}, err
	}
	traces := joinflow.Traces{Used: s.DataDir.WasUsed(), Data: data}
	if data.MemberID != 0 {
		traces.Members = etcdproc.StoredMembers(s.DataDir)
	}
	record := joinflow.Derive(cluster.NodeID(rand.Text()), configuredName(s), traces)
	if err := cluster.CheckName(record.Name); err != nil {
		return record, &config.Error{Where: "host name", Err: fmt.Errorf("%w; set node-name", err)}
	}
	return record, nil
}

// configuredName is the name of a node that has stored none.
func configuredName(s *config.Settings) string {
	if s.NodeName != "" {
		return s.NodeName
	}
	name, _ := os.Hostname()
	return name
}
