package config

import (
	"errors"
	"slices"
	"strings"
)

// k3sNames are k3s's and RKE2's names for settings that mean the same here.
var k3sNames = map[string]string{
	"etcd-snapshot-schedule-cron": "snapshot-schedule",
	"etcd-snapshot-retention":     "snapshot-retention",
	"etcd-snapshot-dir":           "snapshot-dir",
	"etcd-s3-endpoint":            "s3-endpoint",
	"etcd-s3-endpoint-ca":         "s3-ca-file",
	"etcd-s3-bucket":              "s3-bucket",
	"etcd-s3-bucket-lookup-type":  "s3-bucket-lookup",
	"etcd-s3-folder":              "s3-folder",
	"etcd-s3-region":              "s3-region",
	"etcd-s3-retention":           "s3-retention",
}

// k3s has an on-off switch for these three. Here, the value of another setting says the same.
const (
	k3sNoSnapshots = "etcd-disable-snapshots"
	k3sUseS3       = "etcd-s3"
	k3sPlainHTTP   = "etcd-s3-insecure"
)

// k3sSwitches are rows without a field in Settings. applyK3sSwitches gives them their effect.
func k3sSwitches() []setting {
	return []setting{
		{name: k3sNoSnapshots, shape: boolean},
		{name: k3sUseS3, shape: boolean},
		{name: k3sPlainHTTP, shape: boolean},
	}
}

// switchState is what a switch of k3s is set to.
type switchState int

const (
	switchNotGiven switchState = iota
	switchOn
	switchOff
	switchInvalid
)

// applyK3sSwitches rewrites the settings that the switches stand for.
func (l *loader) applyK3sSwitches() {
	noSnapshots := l.readSwitch(k3sNoSnapshots)
	if noSnapshots == switchOn {
		l.setBySwitch(k3sNoSnapshots, nameSnapshotSchedule, "off")
	}

	useS3 := l.readSwitch(k3sUseS3)
	if useS3 == switchOff {
		l.setBySwitch(k3sUseS3, nameS3Bucket)
	} else if useS3 != switchNotGiven && !l.entries[nameS3Bucket].isSet() {
		l.faults.add(l.entries[k3sUseS3].where, errors.New("etcd-s3 needs s3-bucket, or no snapshot would be copied"))
	}

	plainHTTP := l.readSwitch(k3sPlainHTTP)
	endpoint := l.entries[nameS3Endpoint]
	if plainHTTP == switchOn && endpoint.isSet() && !strings.Contains(endpoint.values[0], "://") {
		l.setBySwitch(k3sPlainHTTP, nameS3Endpoint, "http://"+endpoint.values[0])
	}
}

// readSwitch parses a switch, and notes a fault if it is neither on nor off.
func (l *loader) readSwitch(name string) switchState {
	written := l.entries[name]
	if !written.isSet() {
		return switchNotGiven
	}
	on, err := parseBool(written.values[0])
	if err != nil {
		l.faults.addForSetting(written.where, name, err)
		return switchInvalid
	}
	if on {
		return switchOn
	}
	return switchOff
}

// setBySwitch gives a setting the values that a switch stands for; with none, it unsets it.
// A setting from a stronger source or a later file stays. Otherwise an old file of k3s
// could turn off the backups that a newer file asks for.
func (l *loader) setBySwitch(switchName, settingName string, values ...string) {
	replacement := l.entries[switchName]
	if l.entries[settingName].beats(replacement) {
		return
	}
	replacement.values = values
	l.entries[settingName] = replacement
}

// adviceForK3s says what takes the place of one of k3s's other settings. For any
// other name it returns "".
func adviceForK3s(name string) string {
	switch name {
	case "etcd-s3-access-key", "etcd-s3-secret-key", "etcd-s3-session-token", "etcd-s3-config-secret":
		return "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SHARED_CREDENTIALS_FILE, " +
			"in the service's environment"
	case "etcd-s3-skip-ssl-verify":
		return "the server's certificate is always checked, so remove it, and name a private CA with s3-ca-file"
	case "etcd-s3-proxy":
		return "set HTTPS_PROXY in the service's environment"
	case "etcd-s3-timeout":
		return "remove it: a transfer may take any time, and ends only when it has made no progress for a minute"
	case "etcd-snapshot-compress":
		return "remove it: snapshots are saved uncompressed, and compressed ones can be restored"
	case "etcd-snapshot-name", "etcd-snapshot-reconcile-interval":
		return "remove it: snapshots are named by node, cluster and time, and `supervisor snapshot list` shows them"
	case "etcd-expose-metrics":
		return "remove it: /metrics on the supervisor's port has etcd's metrics"
	case "cluster-reset":
		return "remove it, and run `supervisor force-quorum` if a majority is gone for good"
	case "cluster-reset-restore-path":
		return "remove it, and run `supervisor snapshot restore FILE`"
	case "https-listen-port", "supervisor-port":
		return "the supervisor's own port is set with port"
	case "node-external-ip":
		return "if other members must call that address, use advertise-address"
	case "debug", "v":
		return "use log-level"
	}
	if slices.Contains(kubernetesNames, name) || hasAnyPrefix(name, kubernetesPrefixes) {
		return "it has nothing to do with etcd, so remove it"
	}
	return ""
}

// The names of k3s's and RKE2's settings for Kubernetes and its nodes.
var (
	kubernetesNames = []string{
		"advertise-port", "cluster-cidr", "cluster-dns", "cluster-domain", "cni", "default-local-storage-path",
		"default-runtime", "disable", "docker", "egress-selector-mode", "embedded-registry", "enable-pprof",
		"helm-job-image", "ingress-controller", "lb-server-port", "node-external-dns", "node-internal-dns",
		"node-label", "node-taint", "pause-image", "pod-security-admission-config-file", "prefer-bundled-bin",
		"private-registry", "profile", "protect-kernel-defaults", "resolv-conf", "rootless", "selinux",
		"service-cidr", "service-node-port-range", "servicelb-namespace", "snapshotter",
		"system-default-registry", "tls-san-security", "with-node-id",
	}
	kubernetesPrefixes = []string{
		"agent-token", "audit-policy-", "cloud-provider-", "container-runtime-", "control-plane-", "datastore-",
		"disable-", "flannel-", "image-", "kube-", "kubelet-", "secrets-encryption", "vpn-auth", "write-kubeconfig",
	}
)
