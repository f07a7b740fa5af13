package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// load reads config.yaml and any drop-ins, given as name and text in turn.
func load(t *testing.T, args, env []string, files ...string) (*Settings, error) {
	t.Helper()
	return Load(prepare(t, args, files...), env, child.ArgRules{})
}

// prepare writes the files into a new working directory, and parses the command line.
func prepare(t *testing.T, args []string, files ...string) *pflag.FlagSet {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(file[1]), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	AddLocationFlags(flags)
	if err := flags.Parse(append([]string{"--config", "config.yaml"}, args...)); err != nil {
		t.Fatal(err)
	}
	return flags
}

func mustLoad(t *testing.T, args, env []string, files ...string) *Settings {
	t.Helper()
	s, err := load(t, args, env, files...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestPrecedence(t *testing.T) {
	s := mustLoad(t, []string{"--port", "1001", "--etcd-arg", "snapshot-count=5"},
		[]string{"ETCD_SUPERVISOR_PORT=2001", "ETCD_SUPERVISOR_CLIENT_PORT=2002", "ETCD_SUPERVISOR_NODE_NAME="},
		"config.yaml", "port: 3001\nclient-port: 3002\npeer-port: 3003\nnode-name: a\n"+
			"tls-san: [x]\nserver: [x]\netcd-arg: max-wals=1\n",
		"config.yaml.d/20.yaml", "peer-port: 5003\ntls-san+: z\n",
		"config.yaml.d/10.yaml", "peer-port: 4003\ntls-san+: [y]\nserver: y\n",
		"config.yaml.d/30.yaml.bak", "peer-port: 6003\n")
	got := []any{s.Port, s.ClientPort, s.PeerPort, s.NodeName, s.TLSSANs, s.Servers, s.EtcdArgs, s.EvictVoterAfter}
	want := []any{
		1001, 2002, 5003, "a", []string{"x", "y", "z"}, []string{"https://y:9345"},
		[]string{"snapshot-count=5"}, 10 * time.Minute,
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	i := slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == "peer-port" })
	if source := s.Effective[i].Source; source != "config.yaml.d/20.yaml:1" {
		t.Fatalf("peer-port comes from %s", source)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# settings\ncluster-init: true\nserver:\n  - https://a.example:9345\ntoken: abc\n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		return text
	}
	swap := func(old, with string) string { return strings.ReplaceAll(clean, old, with) }
	want := mustLoad(t, nil, nil, "config.yaml", clean)
	want.Effective = nil
	for name, text := range map[string]string{
		"CRLF":                  swap("\n", "\r\n"),
		"CR":                    swap("\n", "\r"),
		"byte-order mark":       "\ufeff" + clean,
		"no final newline":      strings.TrimSpace(clean),
		"UTF-16":                utf16(unicode.LittleEndian, unicode.UseBOM),
		"big-endian":            utf16(unicode.BigEndian, unicode.UseBOM),
		"no mark":               utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"no-break spaces":       swap(" ", "\u00a0"),
		"Latin-1 comment":       swap("settings", "r\xe9glages"),
		"document marks":        "---\n" + clean + "...\n",
		"blank line with a tab": swap("token", "\t\ntoken"),
		"yes":                   swap("true", "yes"),
		"True":                  swap("true", "True"),
		"quoted":                swap("true", `"true"`),
		"underscore":            swap("cluster-init", "cluster_init"),
		"scalar":                swap("\n  -", ""),
		"no scheme":             swap("https://", ""),
		"no port":               swap(":9345", ""),
		"slash":                 swap(":9345", ":9345/"),
		"capitals":              swap("https://a.ex", "HTTPS://A.EX"),
		"spaces":                swap("abc", `" abc "`),
		"empty key":             clean + "tls-san:\nnode-ip:\n",
	} {
		got, err := load(t, nil, nil, "config.yaml", text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got.Effective = nil
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestTokenStaysText(t *testing.T) {
	for _, token := range []string{"007", "1e3", "true", "null", "0x10", "1_000", "2030-01-01", "a,b", "a#b"} {
		s := mustLoad(t, nil, nil, "config.yaml", "token: "+token)
		if got := s.Token.Reveal(); got != token {
			t.Errorf("%s became %s", token, got)
		}
		i := slices.IndexFunc(s.Effective, func(e Effective) bool { return e.Name == "token" })
		if s.Effective[i].Values[0] != "********" {
			t.Errorf("%s is shown as %s", token, s.Effective[i].Values)
		}
	}
	s := mustLoad(t, []string{"--token-file", "t"}, nil, "config.yaml", "token: weaker", "t", "\ufeff 007\r\n")
	if got := s.Token.Reveal(); got != "007" {
		t.Errorf("token-file gives %q", got)
	}
	s = mustLoad(t, nil, []string{"CREDENTIALS_DIRECTORY=creds"}, "config.yaml", "", "creds/token", "handed\n")
	if got := s.Token.Reveal(); got != "handed" {
		t.Errorf("systemd's credential gives %q", got)
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"node-name:a\nport: 1":           "config.yaml:1: each line must have the form",
		"port: 1\nnode-name:a\ntoken: x": "config.yaml:2: each line must have the form",
		"server:\n\t- a":                 "config.yaml:2: this line is indented with a tab",
		"port: 1\ntoken: x\nport: 2":     "config.yaml:3: port is already set on line 1",
		"node-ip: ::1\nnode_ip: ::1":     "config.yaml:2: node-ip is already set on line 1",
		"\nclustre-init: true": `config.yaml:2: unknown setting "clustre-init"; ` +
			`the nearest is "cluster-init"`,
		"cluster-init: maybe":                  `config.yaml:1: cluster-init: "maybe" is neither true nor false`,
		"port: 70000":                          "config.yaml:1: port: \"70000\" is not a port",
		"port: 2379":                           "config.yaml:1: port, client-port and peer-port must differ",
		"port: [1]":                            "config.yaml:1: port takes a single value",
		"port+: 1":                             "config.yaml:1: port is not a list",
		"hang-timeout: 30":                     `config.yaml:1: hang-timeout: "30" is not a duration`,
		"node-cert-lifetime: 1s":               "less than the minimum of 20s",
		"node-ip: 0.0.0.0":                     "a wildcard belongs in bind-address",
		"advertise-address: 10.0.0.256":        "neither an IP address nor a DNS name",
		"server: http://a":                     "must begin with https://",
		"server: a/path":                       "is not a server",
		"initial-servers: [a, 'a:9345']":       "lists one URL twice",
		"node-name: a=b,c":                     "not a valid name",
		"node-name: \"a\\e[2J\"":               `"a\x1b[2J" is not a valid name`,
		"etcd-arg: --force-new-cluster=true":   "set by the supervisor",
		"etcd-arg: election-timeout=1":         "--election-timeout",
		"token: hunter2\ntoken-file: t":        "config.yaml:2: token-file and token (config.yaml:1) are both set",
		"snapshot-schedule: 6h":                `config.yaml:1: snapshot-schedule: "6h" is not off, or a schedule`,
		"snapshot-schedule: TZ=UTC":            "is not off, or a schedule",
		"snapshot-schedule: 0 0 30 2 *":        "that day never comes",
		"snapshot-schedule: '@every -1h'":      "less than the minimum",
		"snapshot-retention: 0":                "not a number from 1 up",
		"s3-bucket: s3://backups/etcd":         "a folder goes in s3-folder",
		"s3-endpoint: u:hunter2@s3.example":    "with no credentials",
		"token:hunter2":                        "config.yaml:1: each line must have the form",
		"port: 1\ntoken: *hunter2":             "config.yaml:2: not valid YAML: a value begins with *",
		"token: !hunter2":                      "put it in quotes",
		"token: K10abc::server:hunter2":        "copy it again",
		"server: https://u:hunter2@a":          "takes no user or password",
		"#" + strings.Repeat("x", MaxFileSize): "config.yaml: larger than",
	} {
		_, err := load(t, nil, nil, "config.yaml", text)
		_, ok := errors.AsType[*Error](err)
		if !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	_, err := load(t, nil, []string{"ETCD_SUPERVISOR_SREVER=a"}, "config.yaml", "")
	if err == nil || !strings.Contains(err.Error(), `"server"`) {
		t.Errorf("a misspelt variable: %v", err)
	}
	if _, err := load(t, nil, nil); err == nil {
		t.Error("a named settings file may be absent")
	}
}

func TestCommasInEtcdArgs(t *testing.T) {
	const variable = "ETCD_SUPERVISOR_ETCD_ARG=cors=https://a:1,https://b:1," +
		"feature-gates=LeaseCheckpoint=true,LeaseCheckpointPersist=true,max-wals=2"
	s := mustLoad(t, nil, []string{variable}, "config.yaml", "")
	want := []string{
		"cors=https://a:1,https://b:1",
		"feature-gates=LeaseCheckpoint=true,LeaseCheckpointPersist=true",
		"max-wals=2",
	}
	if !slices.Equal(s.EtcdArgs, want) {
		t.Fatalf("got %q", s.EtcdArgs)
	}
}

func FuzzSettingsFile(f *testing.F) {
	for _, seed := range []string{
		"token: 007\nserver: [a, b]\n",
		"\xff\xfea\x00:\x00",
		"a: &x [*x]",
		"---\n---\n",
		"tls-san+: x",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		text, err := decodeText(raw)
		if err != nil {
			return
		}
		l := loader{etcd: child.ArgRules{}, entries: map[string]entry{}}
		l.addYAML("f", text)
		for _, fault := range l.faults {
			if !strings.HasPrefix(fault.Where, "f:") {
				t.Fatalf("no place in %v", fault)
			}
		}
	})
}

func FuzzServerURL(f *testing.F) {
	for _, seed := range []string{"a", "[::1]:1", "::1", "https://A.b./", "1.2.3.4:05"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		url, err := parseServer(text)
		if err != nil {
			return
		}
		if again, _ := parseServer(url); again != url || cluster.CheckURL(url) != nil {
			t.Fatalf("%q gives %q, and then %q", text, url, again)
		}
	})
}
