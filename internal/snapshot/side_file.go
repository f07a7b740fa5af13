package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"runtime/debug"
	"time"

	"filippo.io/age"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const (
	keysFormat = 1
	// workFactor has scrypt use 32 MiB. age's own choice takes 256.
	workFactor = 15
	// MaxKeys bounds a side file, which has about 3 kB.
	MaxKeys = 32 << 10
)

// keys is the plain text of a side file: all that bare machines need besides the
// snapshot. The passphrase is the token's secret. It fits any snapshot of its
// cluster, so that overwriting one, in two steps, never leaves a useless pair.
type keys struct {
	Format    int           `json:"format"`
	ClusterID cluster.ID    `json:"clusterID"`
	Trust     cluster.Trust `json:"trust"`
	// TakenAt is when the snapshot with this Checksum was taken. A file's own time
	// does not outlast a copy.
	Checksum string    `json:"checksum,omitempty"`
	TakenAt  time.Time `json:"takenAt,omitzero"`
}

func sealKeys(authority *tlsutil.Authority, of Verified) ([]byte, error) {
	defer debug.FreeOSMemory()
	recipient, err := age.NewScryptRecipient(authority.Token().Secret())
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return nil, err
	}
	err = json.NewEncoder(w).Encode(keys{
		Format: keysFormat, ClusterID: of.ClusterID, Trust: authority.Trust(), Checksum: of.Checksum, TakenAt: of.TakenAt,
	})
	err = cmp.Or(err, w.Close())
	return sealed.Bytes(), err
}

const withoutKeys = "--without-keys restores the data alone"

func openKeys(sealed []byte, token tlsutil.Token) (k keys, _ error) {
	defer debug.FreeOSMemory()
	identity, err := age.NewScryptIdentity(token.Secret())
	if err != nil {
		return k, problem.New(problem.TokenRejected, "the snapshot's side file is encrypted under its cluster's token, and none was given").
			Hintf("give it with --token-file or --token; %s", withoutKeys)
	}
	identity.SetMaxWorkFactor(workFactor + 3)
	plain, err := age.Decrypt(bytes.NewReader(sealed), identity)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return k, problem.New(problem.TokenRejected, "the token does not open the snapshot's side file").
			Hintf("give the token of the cluster that it was taken from, with --token-file or --token; %s", withoutKeys)
	}
	var text []byte
	if err == nil {
		text, err = io.ReadAll(plain)
	}
	if err != nil {
		return k, problem.New(problem.DataDamaged, "the snapshot's side file is damaged").Because(err.Error()).Hintf("that of any other snapshot of the cluster will do; %s", withoutKeys)
	}
	if json.Unmarshal(text, &k) != nil || k.Format != keysFormat {
		return k, problem.New(problem.VersionSkew, "the snapshot's side file has a format that this release does not know").Hintf("install the release that wrote it")
	}
	return k, nil
}
