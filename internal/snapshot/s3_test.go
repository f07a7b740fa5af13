package snapshot

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestS3WithAPrivateCAAndARole(t *testing.T) {
	var asked atomic.Int32
	roles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_, _ = fmt.Fprint(w, `{"AccessKeyId":"of-the-role","SecretAccessKey":"x","Expiration":"2999-01-01T00:00:00Z"}`)
	}))
	defer roles.Close()
	setAWS(t)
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
	caPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw})
	if err := os.WriteFile(ca, caPEM, 0o600); err != nil {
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
		if source, err := OpenS3(t.Context(), c.settings, "s3://bucket/x.db", true); err != nil {
			p := problem.Of(err, problem.SnapshotFailed)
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

// setAWS leaves the process no variable of AWS's but those given, as NAME=value.
func setAWS(t *testing.T, variables ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	for _, entry := range variables {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv("AWS_"+name, value)
	}
}

func TestCredentialsAreFoundOrExplained(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
			<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>for-%s</AccessKeyId><SecretAccessKey>x</SecretAccessKey>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			r.FormValue("WebIdentityToken"))
	}))
	defer sts.Close()
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for want, variables := range map[string][]string{
		"there are no credentials": nil,
		"only one of":              {"ACCESS_KEY_ID=a"},
		"of-the-file": {
			"SHARED_CREDENTIALS_FILE=" + file("[default]\naws_access_key_id=of-the-file\naws_secret_access_key=x"),
		},
		"is a directory":           {"SHARED_CREDENTIALS_FILE=" + t.TempDir()},
		"/not/there: no such file": {"SHARED_CREDENTIALS_FILE=/not/there"},
		"has no section [default]": {"SHARED_CREDENTIALS_FILE=" + file("[default]\nhunter2\n")},
		"for-the-pod":              {"WEB_IDENTITY_TOKEN_FILE=" + file("the-pod"), "ENDPOINT_URL_STS=" + sts.URL},
		"web identity: open /lost": {"WEB_IDENTITY_TOKEN_FILE=/lost", "ENDPOINT_URL_STS=" + sts.URL},
	} {
		setAWS(t, variables...)
		keys, err := findCredentials(false, "")
		got := fmt.Sprint(err)
		if err == nil {
			got = must(keys.GetWithContext(nil)).AccessKeyID
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// bucketOn opens a bucket at any endpoint, with all its calls going to the handler.
func bucketOn(t *testing.T, s config.S3, handler http.HandlerFunc) *bucket {
	setAWS(t, "ACCESS_KEY_ID=a", "SECRET_ACCESS_KEY=b", "REGION=far-1")
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	b := must(openBucket(s, "bucket"))
	dial := b.transport.DialContext
	b.transport.Proxy = nil
	b.transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dial(ctx, network, server.Listener.Addr().String())
	}
	return b
}

func TestRegionAndBucketLookup(t *testing.T) {
	for lookup, want := range map[config.BucketLookup]string{
		config.LookupAuto: "s3.test/bucket/key",
		config.LookupPath: "s3.test/bucket/key",
		config.LookupDNS:  "bucket.s3.test/key",
	} {
		calls := make(chan string, 10)
		b := bucketOn(t, config.S3{Endpoint: "http://s3.test", Lookup: lookup}, func(_ http.ResponseWriter, r *http.Request) {
			calls <- r.Host + r.URL.Path + " " + r.Header.Get("Authorization")
		})
		_, _ = b.inspect(t.Context(), "key")
		if got := <-calls; !strings.HasPrefix(got, want+" ") || !strings.Contains(got, "/far-1/s3/") {
			t.Errorf("%s: the first call is %s", lookup, got)
		}
	}
}

// sink takes an object of the given size in one piece, and pauses after each 32 kB.
func sink(size int, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for {
			if _, err := io.CopyN(io.Discard, r.Body, 32<<10); err != nil {
				break
			}
			time.Sleep(pause)
		}
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		if r.Method == http.MethodHead {
			w.Header().Set("Content-Length", strconv.Itoa(size))
		}
	}
}

func fileOfSize(t *testing.T, size int) string {
	path := filepath.Join(t.TempDir(), "x.db")
	must(0, os.WriteFile(path, make([]byte, size), 0o600))
	return path
}

func TestASlowUploadIsNoStall(t *testing.T) {
	// The part is read from its file at once, and takes twice the limit on the wire.
	b := bucketOn(t, config.S3{Endpoint: "http://s3.test"}, sink(uploadPartSize, 16*time.Millisecond))
	b.silenceLimit = 2 * time.Second
	if err := b.upload(t.Context(), fileOfSize(t, uploadPartSize), "x.db", nil); err != nil {
		t.Fatal(err)
	}
}

func TestAnUploadToGoogleTakesLittleMemory(t *testing.T) {
	const size = 64 << 20
	b := bucketOn(t, config.S3{Endpoint: "http://storage.googleapis.com"}, sink(size, 0))
	path := fileOfSize(t, size)
	debug.FreeOSMemory()
	var peak uint64
	err := b.upload(t.Context(), path, "x.db", func(api.Progress) {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		peak = max(peak, stats.HeapAlloc)
	})
	if err != nil || peak == 0 || peak > size/2 {
		t.Fatalf("the heap held %d bytes: %v", peak, err)
	}
}
