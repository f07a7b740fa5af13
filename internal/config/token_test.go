package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func TestPrintedSettingsShowNoSecret(t *testing.T) {
	const secret = "hunter2"
	fullToken := "K10" + strings.Repeat("ab", 32) + "::server:" + secret
	for name, c := range map[string]struct {
		args, env []string
		file      string
	}{
		"token in the file":        {file: "token: " + secret},
		"full token as a flag":     {args: []string{"--token", fullToken}},
		"token as a variable":      {env: []string{"ETCD_SUPERVISOR_TOKEN=" + secret}},
		"token-file":               {file: "token-file: creds/token"},
		"systemd's credential":     {env: []string{"CREDENTIALS_DIRECTORY=creds"}},
		"damaged token":            {file: "token: K10abc::server:" + secret},
		"token of k3s":             {env: []string{"K3S_TOKEN=" + secret}},
		"S3 secret as a variable":  {env: []string{"AWS_SECRET_ACCESS_KEY=" + secret}, file: "s3-bucket: abc"},
		"S3 secret as in k3s":      {file: "etcd-s3-secret-key: " + secret},
		"S3 secret in an endpoint": {file: "s3-endpoint: https://key:" + secret + "@s3.example"},
		"password in a server":     {file: "server: https://server:" + secret + "@a.example"},
	} {
		t.Run(name, func(t *testing.T) {
			flags := prepare(t, c.args, "config.yaml", c.file, "creds/token", secret)
			// Unlike Load, Check returns the settings even if they have faults.
			settings, faults := Check(flags, c.env, child.ArgRules{})
			encoded, err := json.Marshal(settings)
			if err != nil {
				t.Fatal(err)
			}
			printed := []string{string(encoded), fmt.Sprint(faults)}
			for _, verb := range []string{"%v", "%+v", "%#v"} {
				printed = append(printed, fmt.Sprintf(verb, settings), fmt.Sprintf(verb, *settings))
			}
			for _, text := range printed {
				if strings.Contains(text, secret) {
					t.Errorf("the secret is in %s", text)
				}
			}
		})
	}
}

func TestStoredTokenBeatsOnlyTheFiles(t *testing.T) {
	stored, err := tlsutil.ParseToken("stored")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args, env  []string
		file, want string
	}{
		{want: "stored"},
		{file: "token: written", want: "stored"},
		{env: []string{"ETCD_SUPERVISOR_TOKEN=given"}, want: "given"},
		{args: []string{"--token", "given"}, file: "token: written", want: "given"},
	} {
		settings := mustLoad(t, c.args, c.env, "config.yaml", c.file)
		settings.PreferStoredToken(stored)
		if got := settings.Token.Reveal(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
