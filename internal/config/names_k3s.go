package config

import (
	"cmp"
	"errors"
	"fmt"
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

// k3s's switches for what is said here by another setting's value.
const (
	k3sNoSnapshots = "etcd-disable-snapshots"
	k3sUseS3       = "etcd-s3"
	k3sPlainHTTP   = "etcd-s3-insecure"
)

func k3sSwitches() []setting {
	return []setting{{name: k3sNoSnapshots, shape: boolean}, {name: k3sUseS3, shape: boolean}, {name: k3sPlainHTTP, shape: boolean}}
}

// applyK3sSwitches rewrites the settings that the switches stand for.
func (r *reading) applyK3sSwitches() {
	if r.switched(k3sNoSnapshots, true) {
		r.override("snapshot-schedule", k3sNoSnapshots, "off")
	}
	switch {
	case len(r.entries[k3sUseS3].values) == 0:
	case r.switched(k3sUseS3, false):
		r.override("s3-bucket", k3sUseS3)
	case len(r.entries["s3-bucket"].values) == 0:
		r.faults.add(r.entries[k3sUseS3].where, errors.New("etcd-s3 needs s3-bucket, or no snapshot would be copied"))
	}
	endpoint := r.entries["s3-endpoint"].values
	if r.switched(k3sPlainHTTP, true) && len(endpoint) > 0 && !strings.Contains(endpoint[0], "://") {
		r.override("s3-endpoint", k3sPlainHTTP, "http://"+endpoint[0])
	}
}

// switched reports whether a switch is given, with that value.
func (r *reading) switched(name string, to bool) bool {
	e := r.entries[name]
	if len(e.values) == 0 {
		return false
	}
	on, err := parseBool(e.values[0])
	if err != nil {
		r.faults.add(e.where, fmt.Errorf("%s: %w", name, err))
	}
	return err == nil && on == to
}

// override sets a setting for a switch, unless it comes from a stronger source or a later file.
func (r *reading) override(name, by string, values ...string) {
	source, setting := r.entries[by], r.entries[name]
	if cmp.Or(setting.rank-source.rank, setting.file-source.file) > 0 {
		return
	}
	source.values = values
	r.entries[name] = source
}

// adviceForK3s says what takes the place of one of k3s's other settings. For any
// other name it says nothing.
func adviceForK3s(name string) string {
	switch name {
	case "etcd-s3-access-key", "etcd-s3-secret-key", "etcd-s3-session-token", "etcd-s3-config-secret":
		return "give the service AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SHARED_CREDENTIALS_FILE, in its environment"
	case "etcd-s3-skip-ssl-verify":
		return "the server's certificate is always checked, so remove it, and name a private CA with s3-ca-file"
	case "etcd-s3-proxy":
		return "give the service HTTPS_PROXY in its environment"
	case "etcd-s3-timeout":
		return "remove it: a transfer may take any time, and ends only when it has stood still for a minute"
	case "etcd-snapshot-compress":
		return "remove it: snapshots are saved uncompressed, and compressed ones can be restored"
	case "etcd-snapshot-name", "etcd-snapshot-reconcile-interval":
		return "remove it: snapshots are named by node, cluster and time, and `supervisor snapshot list` shows them"
	case "etcd-expose-metrics":
		return "remove it: /metrics on the supervisor's port has etcd's series"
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
	isPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if slices.Contains(kubernetesNames, name) || slices.ContainsFunc(kubernetesPrefixes, isPrefix) {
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
