package etcdproc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestDescriptorShortage(t *testing.T) {
	for _, c := range []struct {
		files, sockets int
		want           string
	}{
		{20, 100, ""},
		{900, 10, ""},
		{20, 874, "etcd has used all of its 1024 file descriptors, apart from 150 that it keeps from clients"},
		{1000, 24, "etcd has used all of its 1024 file descriptors"},
	} {
		open := slices.Concat(slices.Repeat([]string{"/file"}, c.files), slices.Repeat([]string{"socket:[1]"}, c.sockets))
		if got := describeShortage(open, 1024); got != c.want {
			t.Errorf("%d files and %d sockets: got %q, want %q", c.files, c.sockets, got, c.want)
		}
	}
}

func TestRelayTellsARefusalFromAHangUp(t *testing.T) {
	for cause, refusal := range map[string]bool{
		"open /missing: no such file or directory":                              true,
		"tls: client didn't provide a certificate":                              true,
		"read tcp 127.0.0.1:2379->127.0.0.1:50: read: connection reset by peer": false,
		"write tcp 127.0.0.1:2379->127.0.0.1:50: write: broken pipe":            false,
		"unexpected EOF": false,
	} {
		var out bytes.Buffer
		relay := newLogRelay(zerolog.New(&out).Level(zerolog.InfoLevel))
		relay.relay(fmt.Sprintf(`{"level":"warn","msg":"rejected connection on client endpoint","error":%q}`, cause))
		latest := relay.clientRefusal.Load()
		kept := latest != nil && strings.Contains(latest.text, cause)
		if logged := out.Len() > 0; kept != refusal || logged != refusal {
			t.Errorf("%q: kept is %v, and the log has %q", cause, kept, &out)
		}
	}
}
