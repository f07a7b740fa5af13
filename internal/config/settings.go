// Package config turns flags, variables and YAML files into checked settings.
//
// Every source is reduced to text, and one table parses that text. So a value
// means the same wherever it is written, and YAML never guesses a type: a token
// such as 007 stays that text.
package config

import (
	"net/netip"
	"path/filepath"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Defaults that other packages name.
const (
	DefaultFile = "/etc/etcd-supervisor/config.yaml"
	DefaultPort = 9345
)

// Settings are the daemon's settings. A zero field with no default is unset.
type Settings struct {
	DataDir        datadir.Dir
	ClusterInit    bool
	Servers        []string
	InitialServers []string
	ExpectedVoters int
	FoundingWait   time.Duration
	Token          tlsutil.Token

	NodeName            string
	NodeIP, BindAddress netip.Addr
	AdvertiseAddress    string
	TLSSANs             []string

	Port, ClientPort, PeerPort int

	EvictLearnerAfter, EvictVoterAfter time.Duration
	HangTimeout, NodeCertLifetime      time.Duration
	CompactionRetention                time.Duration
	EtcdArgs                           []string

	Snapshots Snapshots

	LogLevel  zerolog.Level
	LogFormat logging.Format

	// TokenFault is why token-file could not be read. That stops only a node
	// that needs the token, which a member does not.
	TokenFault error
	// TokenOverridden means that a flag or a variable gives the token.
	TokenOverridden bool

	tokenFile, tokenSource string
	// Effective lists every setting with its value and origin, secrets masked.
	Effective []Effective
	// Ignored has a sentence for each variable or file that looks like a setting and
	// has no effect. These are no faults, since nodes run with them.
	Ignored []string
}

// Pinned returns the settings for the holder of the data directory's lock, with
// every path into that directory going through the lock.
func (s *Settings) Pinned(lock *datadir.Lock) *Settings {
	pinned := *s
	pinned.DataDir = lock.Dir
	if snapshots := s.DataDir.Snapshots(s.Snapshots.Dir); datadir.Within(string(s.DataDir), snapshots) {
		pinned.Snapshots.Dir, _ = filepath.Rel(string(s.DataDir), snapshots)
	} else {
		pinned.Snapshots.Dir = snapshots
	}
	return &pinned
}

// Snapshots are the settings of snapshots.
type Snapshots struct {
	// Schedule is nil when it is off.
	Schedule  cron.Schedule
	Retention int
	// Dir may be relative to the data directory.
	Dir string
	S3  S3
}

// S3 says where snapshots are copied to, which without a Bucket is nowhere.
type S3 struct {
	// Endpoint is a URL with a scheme and a host only.
	Endpoint, Bucket, Folder, Region, CAFile string
	InstanceRole                             bool
	Lookup                                   BucketLookup
	// Retention is zero if nothing is ever deleted there.
	Retention int
}

// BucketLookup says where a request names its bucket.
type BucketLookup string

// The places. Auto takes the host name for the clouds that are known to want it.
const (
	LookupAuto BucketLookup = "auto"
	LookupDNS  BucketLookup = "dns"
	LookupPath BucketLookup = "path"
)

// Effective is one line of `config check`.
type Effective struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
	Source string   `json:"source"`
}

type shape int

const (
	scalar shape = iota
	boolean
	list
)

// setting is one row of the table. parse gets each value in turn.
type setting struct {
	name, fallback, help string
	shape                shape
	parse                func(string) error
}

// The settings that the loader itself knows.
const (
	nameConfig    = "config"
	nameDataDir   = "data-dir"
	nameToken     = "token"
	nameTokenFile = "token-file"
	nameEtcdArg   = "etcd-arg"

	nameInitialServers = "initial-servers"
	nameExpectedVoters = "expected-voters"
)

func table(s *Settings) []setting {
	return []setting{
		{nameConfig, DefaultFile, "settings `file`; FILE.d/*.yaml is read after it", scalar, func(string) error { return nil }},
		{nameDataDir, "/var/lib/etcd-supervisor", "data `directory`", scalar, into(&s.DataDir, parseDir)},
		{"cluster-init", "false", "found a cluster, unless server is set or this node belongs to one", boolean, into(&s.ClusterInit, parseBool)},
		{"server", "", "`URL` of a member or load balancer to join through", list, onto(&s.Servers, parseServer)},
		{nameInitialServers, "", "`URLs` of all first nodes, the same on each; they found one cluster", list, onto(&s.InitialServers, parseServer)},
		{"founding-wait", "3s", "`duration` for which a node listens for an existing cluster before it founds one", scalar, into(&s.FoundingWait, duration(0))},
		{nameExpectedVoters, "", "warn below this `number` of voters; 0 never does (default: the length of initial-servers)", scalar, into(&s.ExpectedVoters, count(0))},
		{nameToken, "", "shared `secret`, or a full K10 token", scalar, into(&s.Token, tlsutil.ParseToken)},
		{nameTokenFile, "", "`file` that holds the token", scalar, into(&s.tokenFile, parseText)},
		{"node-name", "", "`name`, unique in the cluster (default: the host name at first start)", scalar, into(&s.NodeName, parseName)},
		{"node-ip", "", "this node's `address` (default: the stored one, else the default route's)", scalar, into(&s.NodeIP, parseNodeIP)},
		{"bind-address", "", "`address` to listen on (default: node-ip)", scalar, into(&s.BindAddress, parseIP)},
		{"advertise-address", "", "IP or DNS `name` that others use (default: node-ip)", scalar, into(&s.AdvertiseAddress, parseHost)},
		{"tls-san", "", "another `name` for the serving certificates", list, onto(&s.TLSSANs, parseSAN)},
		{"port", "9345", "`port` of the supervisor's API", scalar, into(&s.Port, parsePort)},
		{"client-port", "2379", "etcd's client `port`", scalar, into(&s.ClientPort, parsePort)},
		{"peer-port", "2380", "etcd's peer `port`", scalar, into(&s.PeerPort, parsePort)},
		{"evict-learner-after", "1m", "evict a learner that is silent for this `duration`; 0 never does", scalar, into(&s.EvictLearnerAfter, duration(0))},
		{"evict-voter-after", "10m", "evict a voter that is silent for this `duration`, if that raises the failure tolerance; 0 never does", scalar, into(&s.EvictVoterAfter, duration(0))},
		{"hang-timeout", "30s", "restart an etcd that is silent or deadlocked for this `duration`", scalar, into(&s.HangTimeout, duration(2*child.Beat))},
		{"node-cert-lifetime", "8760h", "`duration` for which this node's own certificates are valid", scalar, into(&s.NodeCertLifetime, duration(20*time.Second))},
		{"compaction-retention", "1h", "`duration` of history to keep; 0 keeps all", scalar, into(&s.CompactionRetention, duration(0))},
		{nameEtcdArg, "", "`name=value` for one of etcd's own flags", list, onto(&s.EtcdArgs, parseText)},
		{"snapshot-schedule", "0 */6 * * *", "cron `schedule`, or one such as \"@every 30m\"; off takes none", scalar, into(&s.Snapshots.Schedule, parseSchedule)},
		{"snapshot-retention", "5", "`number` of this node's scheduled snapshots to keep", scalar, into(&s.Snapshots.Retention, count(1))},
		{"snapshot-dir", datadir.DefaultSnapshots, "`directory` for snapshots, absolute or inside data-dir", scalar, into(&s.Snapshots.Dir, parseText)},
		{"s3-endpoint", "", "`URL` or host of the S3 server (default: Amazon's)", scalar, into(&s.Snapshots.S3.Endpoint, parseEndpoint)},
		{"s3-bucket", "", "`bucket` to copy snapshots to", scalar, into(&s.Snapshots.S3.Bucket, parseBucket)},
		{"s3-folder", "", "`folder` in that bucket", scalar, into(&s.Snapshots.S3.Folder, parseFolder)},
		{"s3-bucket-lookup", "auto", "`where` the bucket's name goes: dns for the host name, path, or auto", scalar, into(&s.Snapshots.S3.Lookup, parseLookup)},
		{"s3-retention", "", "`number` of this node's scheduled snapshots to keep in S3; 0 never deletes there (default: snapshot-retention)", scalar, into(&s.Snapshots.S3.Retention, count(0))},
		{"s3-region", "", "`region` of the bucket (default: AWS_REGION, else ask the server)", scalar, into(&s.Snapshots.S3.Region, parseText)},
		{"s3-ca-file", "", "`file` with the CA of the S3 server", scalar, into(&s.Snapshots.S3.CAFile, parseText)},
		{"s3-instance-role", "false", "get S3 credentials from the cloud's metadata service", boolean, into(&s.Snapshots.S3.InstanceRole, parseBool)},
		{"log-level", "info", "`level`: debug, info, warn or error", scalar, into(&s.LogLevel, parseLevel)},
		{"log-format", "auto", "`format`: json, console, or auto for console on a terminal", scalar, into(&s.LogFormat, parseFormat)},
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func onto(field *[]string, parse func(string) (string, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = append(*field, value)
		}
		return err
	}
}
