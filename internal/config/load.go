package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// The sources, weakest first.
const (
	fromDefault = iota
	fromFile
	fromEnv
	fromFlag
)

// entry is the text of one setting and where it was written.
type entry struct {
	values []string
	where  string
	rank   int
	// file counts the settings files in the order of reading. It is zero for other sources.
	file int
}

type entries map[string]entry

// reading gathers the text of the settings from all sources. It goes on after a
// fault, to find the others.
type reading struct {
	entries
	faults Faults
	// ignored are things that look like settings and have no effect.
	ignored []string
	// files is how many settings files have been read.
	files int
}

// Load reads and checks all settings. Its error is Faults.
func Load(flags *pflag.FlagSet, environ []string) (*Settings, error) {
	s, faults := loadAll(flags, environ)
	if len(faults) > 0 {
		return nil, faults
	}
	return s, nil
}

// Check is Load for `config check`. It also finds what the daemon would meet only
// later, and returns the settings as far as they are sound.
func Check(flags *pflag.FlagSet, environ []string) (*Settings, error) {
	s, faults := loadAll(flags, environ)
	faults.include(s.TokenFault)
	// After a fault, a setting may seem to be missing that is only misspelt.
	if len(faults) == 0 && !s.DataDir.WasUsed() {
		faults.include(s.CheckNew())
	}
	for _, err := range child.CheckArgsInUse(s.EtcdArgs) {
		faults.add(s.source(nameEtcdArg), fmt.Errorf("etcd-arg: %w", err))
	}
	return s, faults.orNil()
}

func loadAll(flags *pflag.FlagSet, environ []string) (*Settings, Faults) {
	r := readProcess(flags, environ)
	r.underlayFiles()
	r.applyK3sSwitches()
	s := &Settings{TokenOverridden: r.chooseToken() > fromFile, Ignored: r.ignored}
	if listed := len(r.entries[nameInitialServers].values); listed > 0 {
		r.derive(nameExpectedVoters, strconv.Itoa(listed), "the length of initial-servers")
	}
	retention, _ := lookup("snapshot-retention")
	if kept, err := count(1)(r.orDefault(retention).values[0]); err == nil {
		r.derive("s3-retention", strconv.Itoa(kept), "snapshot-retention")
	}
	for _, row := range table(s) {
		e := r.orDefault(row)
		for _, text := range e.values {
			if err := row.parse(text); err != nil {
				r.faults.add(e.where, fmt.Errorf("%s: %w", row.name, err))
			}
		}
		s.Effective = append(s.Effective, Effective{Name: row.name, Values: s.shown(row, e.values), Source: e.where})
	}
	s.TokenFault = s.readToken(r.entries, environ)
	r.checkTogether(s)
	return s, r.faults
}

// derive gives a setting a default that follows from another.
func (r *reading) derive(name, text, from string) {
	if len(r.entries[name].values) == 0 {
		r.entries[name] = entry{values: []string{text}, where: from}
	}
}

// chooseToken keeps the stronger of token and token-file, which are one setting with
// two spellings. It returns that one's rank.
func (r *reading) chooseToken() int {
	token, file := r.entries[nameToken], r.entries[nameTokenFile]
	switch {
	case len(token.values) == 0 || len(file.values) == 0:
	case token.rank < file.rank:
		delete(r.entries, nameToken)
	case token.rank > file.rank:
		delete(r.entries, nameTokenFile)
	default:
		r.faults.add(file.where, fmt.Errorf("token-file and token (%s) are both set; keep one", token.where))
		delete(r.entries, nameTokenFile)
	}
	return max(token.rank, file.rank)
}

// LoadDataDir finds the data directory alone. It reads the files only if it
// must, so that a broken one does not stand between an operator and the daemon.
func LoadDataDir(flags *pflag.FlagSet, environ []string) (datadir.Dir, error) {
	r := readProcess(flags, environ)
	if len(r.entries[nameDataDir].values) == 0 {
		r.faults = nil // A misspelt variable is for the daemon to refuse.
		r.underlayFiles()
		if errors.Is(r.faults, fs.ErrPermission) {
			return "", fmt.Errorf("cannot read the settings: %w", fs.ErrPermission) // The user is wrong, not they.
		}
		if len(r.faults) > 0 {
			return "", r.faults
		}
	}
	row, _ := lookup(nameDataDir)
	return parseDir(r.orDefault(row).values[0])
}

// source says where a setting was written.
func (s *Settings) source(name string) string {
	return s.Effective[slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == name })].Source
}

func (all entries) orDefault(row setting) entry {
	if e := all[row.name]; len(e.values) > 0 {
		return e
	}
	return entry{values: split(row, row.fallback), where: "default", rank: fromDefault}
}

// shown returns values as the daemon understood them, the token masked.
func (s *Settings) shown(row setting, values []string) []string {
	switch {
	case len(values) == 0:
		return []string{}
	case row.name == nameToken:
		return []string{s.Token.String()}
	case row.name == "cluster-init":
		return []string{fmt.Sprint(s.ClusterInit)}
	case row.name == "s3-instance-role":
		return []string{fmt.Sprint(s.Snapshots.S3.InstanceRole)}
	case row.name == "s3-folder":
		return []string{s.Snapshots.S3.Folder}
	case row.name == "server":
		return s.Servers
	case row.name == nameInitialServers:
		return s.InitialServers
	}
	return values
}

// split trims texts, drops empty ones, and cuts those of a list at commas.
func split(row setting, texts ...string) (values []string) {
	for _, text := range texts {
		parts := []string{text}
		if row.shape == list {
			parts = strings.Split(text, ",")
		}
		for i, part := range parts {
			switch part = strings.TrimSpace(part); {
			case part == "":
			case row.name == nameEtcdArg && i > 0 && len(values) > 0 && !startsEtcdArg(part):
				values[len(values)-1] += "," + part // The comma is in etcd's value.
			default:
				values = append(values, part)
			}
		}
	}
	return values
}

// startsEtcdArg tells name=value from the rest of a value such as
// "feature-gates=A=true,B=false" or "auth-token=jwt,pub-key=FILE".
func startsEtcdArg(part string) bool {
	name, _, found := strings.Cut(part, "=")
	return found && name == strings.ToLower(name) && !slices.Contains([]string{"pub-key", "priv-key", "sign-method", "ttl"}, name)
}

// checkTogether covers what no single value shows.
func (r *reading) checkTogether(s *Settings) {
	for _, err := range child.CheckArgs(s.EtcdArgs) {
		r.faults.add(s.source(nameEtcdArg), fmt.Errorf("etcd-arg: %w", err))
	}
	// A port that could not be read is zero, and has its fault already.
	ports := []int{s.Port, s.ClientPort, s.PeerPort}
	if !slices.Contains(ports, 0) && hasTwice(ports) {
		written := []entry{r.entries["port"], r.entries["client-port"], r.entries["peer-port"]}
		strongest := slices.MaxFunc(written, func(a, b entry) int { return a.rank - b.rank })
		r.faults.add(strongest.where,
			fmt.Errorf("port, client-port and peer-port must differ, but are %d, %d and %d", s.Port, s.ClientPort, s.PeerPort))
	}
	for _, address := range child.HTTPListen(s.EtcdArgs) {
		_, text, _ := net.SplitHostPort(address)
		port, _ := strconv.Atoi(text)
		if port != 0 && slices.Contains(ports, port) {
			r.faults.add(s.source(nameEtcdArg),
				fmt.Errorf("etcd-arg: %s needs a port of its own, but %d is port, client-port or peer-port", child.HTTPFlag, port))
		}
	}
	slices.Sort(s.InitialServers)
	if hasTwice(s.InitialServers) {
		r.faults.add(s.source(nameInitialServers), errors.New("initial-servers lists one URL twice"))
	}
}

func hasTwice[T cmp.Ordered](values []T) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(values)))) != len(values)
}

// CheckNew says whether a node with no history could do anything with these
// settings. A member needs none of them.
func (s *Settings) CheckNew() error {
	if err := s.DataDir.CheckForeign(); err != nil {
		return &Error{nameDataDir, err}
	}
	joins := len(s.Servers) > 0 || len(s.InitialServers) > 0
	switch {
	case s.TokenFault != nil:
		return s.TokenFault
	case !joins && !s.ClusterInit:
		return &Error{"settings", errors.New("this node belongs to no cluster yet: set initial-servers or cluster-init to found one, or server to join one")}
	case joins && !s.Token.IsSet():
		return &Error{"settings", errors.New("server and initial-servers need a token: set token or token-file (`supervisor token show` on a member prints it)")}
	}
	return nil
}
