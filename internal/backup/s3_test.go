package backup

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

func TestS3WithAPrivateCAAndARole(t *testing.T) {
	var asked atomic.Int32
	roles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_, _ = fmt.Fprint(w, `{"AccessKeyId":"of-the-role","SecretAccessKey":"x","Expiration":"2999-01-01T00:00:00Z"}`)
	}))
	defer roles.Close()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	// This takes the place of the cloud's metadata service.
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", roles.URL)

	store := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=of-the-role/") {
			w.WriteHeader(http.StatusForbidden)
		}
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		_, _ = fmt.Fprint(w, "the object")
	}))
	store.Config.ErrorLog = log.New(io.Discard, "", 0)
	store.StartTLS()
	defer store.Close()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		settings config.S3
		want     string
	}{
		{config.S3{CAFile: ca}, "no credentials"},
		{config.S3{InstanceRole: true}, "unknown authority"},
		{config.S3{InstanceRole: true, CAFile: os.DevNull}, "holds no certificate"},
		{config.S3{InstanceRole: true, CAFile: ca}, "the object"},
	} {
		c.settings.Endpoint, c.settings.Region = store.URL, "here"
		asked.Store(0)
		var got string
		if source, err := OpenS3(t.Context(), c.settings, "s3://bucket/x.db"); err != nil {
			p := cluster.AsProblem(err, cluster.SnapshotFailed)
			got = p.Message + ": " + p.Cause
		} else {
			text, _ := io.ReadAll(source)
			got = string(text)
			_ = source.Close()
		}
		if !strings.Contains(got, c.want) || !c.settings.InstanceRole && asked.Load() > 0 {
			t.Errorf("%+v gives %q after %d calls for a role, want %q", c.settings, got, asked.Load(), c.want)
		}
	}
}
