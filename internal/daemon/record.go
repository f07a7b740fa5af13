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

// ReadRecord reads state.json, for the daemon or for a command.
func ReadRecord(dir datadir.Dir) (joinflow.Record, error) {
	text, err := os.ReadFile(dir.State())
	if err != nil {
		return joinflow.Record{}, datadir.ReadableError(err)
	}
	record, err := joinflow.ParseRecord(text)
	if err != nil {
		return joinflow.Record{}, fmt.Errorf("%s: %w", datadir.Readable(dir.State()), err)
	}
	return record, nil
}

// loadRecord returns the record to start from, and whether it is on disk as such.
func loadRecord(s *config.Settings, log zerolog.Logger, offline bool) (record joinflow.Record, stored bool, err error) {
	record, err = ReadRecord(s.DataDir)
	_, unreadable := errors.AsType[*fs.PathError](err)
	if errors.Is(err, joinflow.ErrNewerFormat) || unreadable && !errors.Is(err, fs.ErrNotExist) {
		return record, false, err
	}
	if stored = err == nil; !stored {
		fault := err
		if record, err = deriveRecord(s); err != nil {
			return record, false, err
		}
		if record.NeverFound {
			log.Warn().Err(fault).Str("phase", string(record.Phase)).Msg("state.json is missing or damaged; derived it again from the rest of the data directory")
		}
	}
	if record.Phase == cluster.PhaseDiscovering && !record.NeverFound && !offline {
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

func deriveRecord(s *config.Settings) (joinflow.Record, error) {
	data, err := etcdproc.Inspect(s.DataDir)
	if err != nil {
		return joinflow.Record{}, err
	}
	traces := joinflow.Traces{Used: s.DataDir.WasUsed(), Data: data}
	if data.MemberID != 0 {
		traces.Members = etcdproc.StoredRoster(s.DataDir)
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
