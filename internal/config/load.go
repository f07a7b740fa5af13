package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const envPrefix = "ETCD_SUPERVISOR_"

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
}

type entries map[string]entry

// Load reads and checks all settings.
func Load(flags *pflag.FlagSet, environ []string) (*Settings, error) {
	given, unknown := fromProcess(flags, environ)
	if unknown != nil {
		return nil, unknown
	}
	all, err := withFiles(given)
	if err != nil {
		return nil, err
	}
	// The token and its file are one setting with two spellings.
	token, file := all[nameToken], all[nameTokenFile]
	switch {
	case len(token.values) == 0 || len(file.values) == 0:
	case token.rank == file.rank:
		return nil, &Error{file.where, fmt.Errorf("token-file and token (%s) are both set; keep one", token.where)}
	case token.rank > file.rank:
		delete(all, nameTokenFile)
	default:
		delete(all, nameToken)
	}
	if listed := len(all["initial-servers"].values); listed > 0 && len(all[nameExpectedVoters].values) == 0 {
		all[nameExpectedVoters] = entry{values: []string{strconv.Itoa(listed)}, where: "the length of initial-servers"}
	}
	s := &Settings{TokenOverridden: max(token.rank, file.rank) > fromFile}
	for _, row := range table(s) {
		e := all.orDefault(row)
		for _, text := range e.values {
			if err := row.parse(text); err != nil {
				return nil, &Error{e.where, fmt.Errorf("%s: %w", row.name, err)}
			}
		}
		s.Effective = append(s.Effective, Effective{Name: row.name, Values: s.shown(row, e.values), Source: e.where})
	}
	return s, s.check(all, environ)
}

// LoadDataDir finds the data directory alone. It reads the files only if it
// must, so that a broken one does not stand between an operator and the daemon.
func LoadDataDir(flags *pflag.FlagSet, environ []string) (datadir.Dir, error) {
	all, _ := fromProcess(flags, environ)
	if len(all[nameDataDir].values) == 0 {
		var err error
		if all, err = withFiles(all); errors.Is(err, fs.ErrPermission) {
			return "", fmt.Errorf("cannot read the settings: %w", fs.ErrPermission) // The user is wrong, not they.
		} else if err != nil {
			return "", err
		}
	}
	row, _ := lookup(nameDataDir)
	return parseDir(all.orDefault(row).values[0])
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
	case row.name == "server":
		return s.Servers
	case row.name == "initial-servers":
		return s.InitialServers
	}
	return values
}

// fromProcess collects variables and flags, and the first unknown variable.
func fromProcess(flags *pflag.FlagSet, environ []string) (given entries, unknown error) {
	given = entries{}
	for _, variable := range environ {
		name, text, _ := strings.Cut(variable, "=")
		key, ours := strings.CutPrefix(name, envPrefix)
		if !ours {
			continue
		}
		if row, err := lookup(key); err != nil && unknown == nil {
			unknown = &Error{name, err}
		} else if values := split(row, text); len(values) > 0 {
			given[row.name] = entry{values, name, fromEnv}
		}
	}
	flags.Visit(func(flag *pflag.Flag) {
		if text, ok := flag.Value.(*flagText); ok {
			row, _ := lookup(flag.Name)
			given[row.name] = entry{split(row, text.values...), "--" + flag.Name, fromFlag}
		}
	})
	return given, unknown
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

// lookup finds a setting by any spelling of its name, or suggests the nearest.
func lookup(key string) (setting, error) {
	name := strings.ToLower(strings.ReplaceAll(key, "_", "-"))
	rows := table(new(Settings))
	nearest := slices.MinFunc(rows, func(a, b setting) int { return distance(name, a.name) - distance(name, b.name) })
	if nearest.name == name {
		return nearest, nil
	}
	// What is not even shaped like a name may be a secret on the wrong line.
	if len(key) > 40 || strings.ContainsAny(key, ":= ") {
		return setting{}, errors.New("unknown setting; each line must have the form `name: value`")
	}
	return setting{}, fmt.Errorf("unknown setting %q; the nearest is %q", key, nearest.name)
}

// distance counts the single-letter edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// check covers what no single value shows.
func (s *Settings) check(all entries, environ []string) error {
	s.TokenFault = s.readToken(all, environ)
	if err := child.CheckArgs(s.EtcdArgs); err != nil {
		return &Error{all[nameEtcdArg].where, fmt.Errorf("etcd-arg: %w", err)}
	}
	if s.Port == s.ClientPort || s.Port == s.PeerPort || s.ClientPort == s.PeerPort {
		e := slices.MaxFunc([]entry{all["port"], all["client-port"], all["peer-port"]}, func(a, b entry) int { return a.rank - b.rank })
		return &Error{e.where, fmt.Errorf("port, client-port and peer-port must differ, but are %d, %d and %d", s.Port, s.ClientPort, s.PeerPort)}
	}
	listed := len(s.InitialServers)
	slices.Sort(s.InitialServers)
	if len(slices.Compact(slices.Clone(s.InitialServers))) != listed {
		return &Error{all["initial-servers"].where, errors.New("initial-servers lists one URL twice")}
	}
	return nil
}

// readToken reads token-file or, failing both settings, systemd's credential.
func (s *Settings) readToken(all entries, environ []string) error {
	path, where := s.tokenFile, all[nameTokenFile].where
	for _, variable := range environ {
		if dir, ok := strings.CutPrefix(variable, "CREDENTIALS_DIRECTORY="); ok && path == "" && !s.Token.IsSet() {
			if _, err := os.Stat(filepath.Join(dir, nameToken)); err == nil {
				path, where = filepath.Join(dir, nameToken), "systemd credential"
			}
		}
	}
	if path == "" {
		return nil
	}
	s.tokenFile, s.tokenSource = path, where
	return s.readTokenFile()
}

// RetryToken reads a token-file that was not there before. It may be on the data
// directory's disk, and have arrived with it.
func (s *Settings) RetryToken() {
	if s.TokenFault != nil {
		s.TokenFault = s.readTokenFile()
	}
}

func (s *Settings) readTokenFile() error {
	text, err := readText(s.tokenFile)
	if err == nil {
		s.Token, err = tlsutil.ParseToken(text)
	}
	if err != nil {
		return &Error{s.tokenSource, fmt.Errorf("token-file %s: %w", s.tokenFile, err)}
	}
	return nil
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
