package config

import (
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// adviceForEtcd says what takes the place of one of etcd's own settings. For any
// other name it says nothing.
func adviceForEtcd(name string) string {
	const certificates = "the supervisor makes all certificates, so remove it; more names for them go in tls-san"
	switch name {
	case "config-file":
		return "move that file's settings to " + DefaultFile + ", and run `supervisor config check`"
	case "client-transport-security", "peer-transport-security": // These are in etcd's file only.
		return certificates
	}
	if !child.IsFlag(name) {
		return ""
	}
	if child.MayOverride(name) {
		return "write it as `etcd-arg: " + name + "=VALUE`"
	}
	switch name {
	case "name":
		return "use node-name"
	case "data-dir", "wal-dir":
		return "use the supervisor's data-dir, in which etcd gets a folder of its own"
	case "listen-client-urls":
		return "use bind-address and client-port"
	case "listen-peer-urls":
		return "use bind-address and peer-port"
	case "advertise-client-urls", "initial-advertise-peer-urls":
		return "use node-ip, or advertise-address"
	case "initial-cluster-token":
		return "use token"
	case "initial-cluster-state":
		return "remove it, since the node finds that out; one that only ever joins has server"
	case "force-new-cluster":
		return "remove it, and run `supervisor force-quorum` if a majority is gone for good"
	case "log-level", "log-format":
		return "use the supervisor's own " + name
	}
	switch {
	case name == "initial-cluster" || strings.HasPrefix(name, "discovery"):
		return "use initial-servers, with the machines' addresses"
	case strings.HasPrefix(name, "auto-compaction-"):
		return "use compaction-retention, with a duration such as 1h"
	case strings.HasSuffix(name, "-file") || strings.Contains(name, "cert") || strings.HasSuffix(name, "auto-tls"):
		return certificates
	}
	return "the supervisor sets it, so remove it"
}
