package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestEveryFaultIsFoundInOneRun(t *testing.T) {
	lines := [][2]string{
		{"write-kubeconfig-mode: 644", "nothing to do with etcd"},
		{"disable: [traefik]", "nothing to do with etcd"},
		{"etcd-s3-secret-key: hunter2", "AWS_SECRET_ACCESS_KEY"},
		{"cluster-reset: true", "force-quorum"},
		{"name: a", "use node-name"},
		{"quota-backend-bytes: 8", "`etcd-arg: quota-backend-bytes=VALUE`"},
		{"initial-cluster: a=https://a:2380", "use initial-servers"},
		{"peer-key-file: k", "makes all certificates"},
		{"tokn: hunter2", `the nearest is "token"`},
		{"colour: red", "lists them all"},
		{"host: a", "lists them all"},
		{"port: 0", "not a port"},
		{"client-port: x", "not a port"},
		{"etcd-arg: [nonsense=1, max-wals=1]", `no flag "nonsense"`},
	}
	var text string
	for _, line := range lines {
		text += line[0] + "\n"
	}
	_, err := load(t, nil, nil, "config.yaml", text)
	faults, _ := errors.AsType[Faults](err)
	if len(faults) != len(lines) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %d faults: %v", len(faults), err)
	}
	for i, fault := range faults {
		if fault.Where != fmt.Sprint("config.yaml:", i+1) || !strings.Contains(fault.Error(), lines[i][1]) {
			t.Errorf("%s: got %v", lines[i][0], fault)
		}
	}
}

func TestK3sNamesMeanTheSame(t *testing.T) {
	const (
		k3sSchedule = "etcd-snapshot-schedule-cron: 0 1 * * *\netcd-snapshot-retention: 9\netcd-snapshot-dir: /d"
		ourSchedule = "snapshot-schedule: 0 1 * * *\nsnapshot-retention: 9\nsnapshot-dir: /d"
		k3sBucket   = "etcd-s3: true\netcd-s3-bucket: abc\netcd-s3-folder: ./f/\netcd-s3-region: r"
	)
	for theirs, ours := range map[string]string{
		k3sSchedule:                                               ourSchedule,
		"etcd-disable-snapshots: true":                            "snapshot-schedule: off",
		"etcd-disable-snapshots: false":                           "",
		k3sBucket:                                                 "s3-bucket: abc\ns3-folder: f\ns3-region: r",
		"etcd-s3: false\netcd-s3-bucket: abc":                     "",
		"etcd-s3-endpoint: h:1\netcd-s3-insecure: true":           "s3-endpoint: http://h:1",
		"etcd-s3-endpoint-ca: c\netcd-s3-bucket-lookup-type: DNS": "s3-ca-file: c\ns3-bucket-lookup: dns",
	} {
		got, want := mustLoad(t, nil, nil, "config.yaml", theirs), mustLoad(t, nil, nil, "config.yaml", ours)
		if !reflect.DeepEqual(got.Snapshots, want.Snapshots) {
			t.Errorf("%q gives %+v, want %+v", theirs, got.Snapshots, want.Snapshots)
		}
	}
	flags := []string{"--etcd-s3-bucket", "abc", "--etcd-snapshot-retention=7"}
	s := mustLoad(t, flags, nil, "config.yaml", "etcd-s3: false")
	if s3 := s.Snapshots.S3; s3.Bucket != "abc" || s3.Retention != 7 {
		t.Errorf("the flags give %+v", s3)
	}
}

func TestWhatHasNoEffectIsNamed(t *testing.T) {
	env := []string{
		"ETCD_QUOTA_BACKEND_BYTES=8", "ETCD_NAME=a", "K3S_TOKEN=hunter2",
		"ETCD_VERSION=3", "ETCDCTL_API=3", "ETCD_SERVICE_HOST=h",
	}
	s := mustLoad(t, nil, env,
		"config.yaml", "",
		"config.yaml.d/10.conf", "port: 1",
		"config.yaml.d/20.YAML", "port: 2",
		"config.yaml.d/30.yaml.bak", "port: 3")
	want := []string{
		"etcd-arg: quota-backend-bytes=VALUE",
		"use node-name",
		"ETCD_SUPERVISOR_TOKEN",
		"10.conf is not read",
	}
	if len(s.Ignored) != len(want) || s.Port != 2 {
		t.Fatalf("the port is %d, and the warnings are %q", s.Port, s.Ignored)
	}
	for i, warning := range s.Ignored {
		if !strings.Contains(warning, want[i]) || strings.Contains(warning, "hunter2") {
			t.Errorf("got %q, want %q", warning, want[i])
		}
	}
}

func TestKubernetesServiceVariablesAreNoSettings(t *testing.T) {
	var env []string
	for _, variable := range []string{
		"SERVICE_HOST=10.0.0.1", "SERVICE_PORT=9345", "SERVICE_PORT_API=9345", "PORT=tcp://10.0.0.1:9345",
		"PORT_9345_TCP=tcp://10.0.0.1:9345", "PORT_9345_TCP_PROTO=tcp",
		"PORT_9345_TCP_PORT=9345", "PORT_9345_TCP_ADDR=10.0.0.1",
		"CLIENT_PORT=tcp://10.0.0.2:2379", "CLIENT_SERVICE_HOST=10.0.0.2", "PEER_PORT=7",
	} {
		env = append(env, envPrefix+variable)
	}
	if s := mustLoad(t, nil, env, "config.yaml", ""); s.Port != DefaultPort || s.ClientPort != 2379 || s.PeerPort != 7 {
		t.Errorf("the ports are %d, %d and %d", s.Port, s.ClientPort, s.PeerPort)
	}
}

func TestAliasesCannotBlowAFileUp(t *testing.T) {
	aliases := strings.Repeat("*a,", 8000)
	for name, text := range map[string]string{
		"many names":     "tls-san: [&a '" + strings.Repeat("a,", 10_000) + "'," + aliases + "]",
		"a few each":     "tls-san: [&a 'a,b'," + aliases + "]",
		"one long name":  "tls-san: [&a " + strings.Repeat("a", 500_000) + ",*a,*a]",
		"one etcd value": "etcd-arg: cors=" + strings.Repeat("A,", 400_000),
	} {
		if _, err := load(t, nil, nil, "config.yaml", text); !errors.Is(err, errTooLong) {
			t.Errorf("%s: got %.100v", name, err)
		}
	}
	_, err := load(t, nil, nil, "config.yaml", strings.Repeat("x: 1\n", 100_000))
	if faults, _ := errors.AsType[Faults](err); len(faults) != maxFaults+1 {
		t.Errorf("got %d faults", len(faults))
	}
}

func TestK3sSwitchesNeverEndBackupsUnseen(t *testing.T) {
	s := mustLoad(t, nil, nil, "config.yaml", "etcd-s3: false\netcd-disable-snapshots: true",
		"config.yaml.d/20.yaml", "s3-bucket: abc\nsnapshot-schedule: 0 1 * * *")
	if s.Snapshots.Schedule == nil || s.Snapshots.S3.Bucket != "abc" {
		t.Errorf("the later file has lost: %+v", s.Snapshots)
	}
	if _, err := load(t, nil, nil, "config.yaml", "etcd-s3: true"); !strings.Contains(fmt.Sprint(err), "needs s3-bucket") {
		t.Errorf("without a bucket: %v", err)
	}
}
