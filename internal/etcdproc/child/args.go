package child

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"
)

// owned reports whether the supervisor's guarantees rest on an etcd flag.
func owned(name string) bool {
	switch name {
	case "name", "data-dir", "wal-dir", "listen-peer-urls", "listen-client-urls", "listen-client-http-urls",
		"initial-advertise-peer-urls", "advertise-client-urls", "strict-reconfig-check", "max-learners",
		"force-new-cluster", "unsafe-no-fsync", "pre-vote", "socket-reuse-port",
		"cert-file", "key-file", "client-cert-file", "client-key-file", "client-cert-auth", "trusted-ca-file",
		"auto-tls", "self-signed-cert-validity", "tls-max-version", "logger", "enable-log-rotation":
		return true
	}
	for _, prefix := range []string{"initial-cluster", "discovery", "peer-", "log-", "auto-compaction-"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// IsFlag reports whether etcd has a flag of this name.
func IsFlag(name string) bool { return flagsOf(embed.NewConfig()).Lookup(name) != nil }

// MayOverride reports whether etcd-arg may set one of etcd's flags.
func MayOverride(name string) bool { return !owned(name) }

func flagsOf(cfg *embed.Config) *flag.FlagSet {
	set := flag.NewFlagSet("etcd", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	cfg.AddFlags(set)
	return set
}

func configFromArgs(args []string) (*embed.Config, error) {
	cfg := embed.NewConfig()
	set := flagsOf(cfg)
	// The hash checks. The one at start-up is left off: it ends the process, and
	// cannot say which member is the odd one.
	if err := errors.Join(set.Set(embed.ServerFeatureGateFlagName, "CompactHashCheck=true"), set.Set("corrupt-check-time", "12h")); err != nil {
		return nil, err
	}
	for _, arg := range args {
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case owned(name):
			return nil, fmt.Errorf("etcd's %q is set by the supervisor and cannot be overridden", name)
		case set.Lookup(name) == nil:
			return nil, fmt.Errorf("etcd has no flag %q", name)
		case !hasValue:
			return nil, fmt.Errorf("%q must have the form name=value", arg)
		}
		if err := set.Set(name, value); err != nil {
			return nil, fmt.Errorf("etcd's %q cannot be %q: %w", name, value, err)
		}
		cfg.FlagsExplicitlySet[name] = true
	}
	// AddFlags parses these into the flag set only.
	cfg.ListenMetricsUrls = flags.UniqueURLsFromFlag(set, "listen-metrics-urls")
	cfg.CORS = flags.UniqueURLsMapFromFlag(set, "cors")
	cfg.HostWhitelist = flags.UniqueStringsMapFromFlag(set, "host-whitelist")
	cfg.CipherSuites = flags.StringsFromFlag(set, "cipher-suites")
	cfg.MaxConcurrentStreams = flags.Uint32FromFlag(set, "max-concurrent-streams")
	cfg.ClientTLSInfo.AllowedHostnames = flags.StringsFromFlag(set, "client-cert-allowed-hostname")
	return cfg, nil
}
