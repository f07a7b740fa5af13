package tlsutil

import (
	"encoding/hex"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Nodes of different releases compute these for each other, so they must never change.
func TestDerivedValuesAreThoseOfTheFirstRelease(t *testing.T) {
	authority := &Authority{Peer: &CA{macKey: hide([]byte("key"))}}
	notice := cluster.Replacement{Of: 0xa1, By: 0xb2, Accepted: cluster.Position{Revision: 7, Term: 3}}
	for name, c := range map[string]struct{ got, want string }{
		"the proof key": {
			got:  hex.EncodeToString(deriveProofKey("hunter2").reveal()),
			want: "1e790cbec247e235d5a0d752e81f181c3846dc2b7b1d16b3b6caea08ae557477",
		},
		"the MAC of a replacement": {
			got:  authority.MAC(notice),
			want: "26c5fe586d1efa2fd251d25e227d888bc73e78ee16c5dc4e091d6c3f19e02d83",
		},
		"the checksum of an authority": {
			got:  storedAuthority{Secret: "hunter2", ProofKey: []byte("key")}.checksum(),
			want: "fb7c639bf5b93e679b7350959b1aee82d03a004911886dffc6c38f53b8dda503",
		},
	} {
		if c.got != c.want {
			t.Errorf("%s is %s, want %s", name, c.got, c.want)
		}
	}
}
