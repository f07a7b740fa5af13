package tlsutil

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Files names a certificate, its key and the CA to check others against.
type Files struct{ Cert, Key, CA string }

// ServingFiles are for the API and etcd's client port.
func ServingFiles(d datadir.Dir) Files {
	return Files{d.PKI("server.crt"), d.PKI("server.key"), d.TLS("ca.crt")}
}

// PeerFiles are for raft and for calling other supervisors.
func PeerFiles(d datadir.Dir) Files {
	return Files{d.PKI("peer.crt"), d.PKI("peer.key"), d.PKI("peer-ca.crt")}
}

// ClientFiles are for etcdctl and local applications.
func ClientFiles(d datadir.Dir) Files {
	return Files{d.TLS("client.crt"), d.TLS("client.key"), d.TLS("ca.crt")}
}

// authorityFiles are two copies of the one thing that cannot be derived again.
// A cluster of one node has nowhere else to fetch it from.
func authorityFiles(d datadir.Dir) []string {
	return []string{d.PKI("authority.json"), d.PKI("authority.copy.json")}
}

// OwnFiles lists every file that a Keyring makes, but for the token.
func OwnFiles(d datadir.Dir) []string {
	paths := authorityFiles(d)
	for _, files := range []Files{ServingFiles(d), PeerFiles(d), ClientFiles(d)} {
		paths = append(paths, files.Cert, files.Key, files.CA)
	}
	notes, _ := os.ReadDir(d.PKI("issued"))
	for _, note := range notes {
		if strings.HasSuffix(note.Name(), ".crt") {
			paths = append(paths, filepath.Join(d.PKI("issued"), note.Name()))
		}
	}
	return paths
}

// LoadAuthority reads the first intact copy in the data directory.
func LoadAuthority(d datadir.Dir) (*Authority, error) {
	var first error
	for _, path := range authorityFiles(d) {
		trust, err := os.ReadFile(path)
		if err == nil {
			var authority *Authority
			if authority, err = ParseAuthority(trust); err == nil {
				return authority, nil
			}
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// KeyringConfig says whose certificates a Keyring keeps.
type KeyringConfig struct {
	Dir  datadir.Dir
	Name string
	// Hosts are the names and addresses at which this node is reached.
	Hosts    []string
	Lifetime time.Duration
	// Token is the one from the settings, if any.
	Token Token
	Log   zerolog.Logger
}

// Keyring holds a running node's trust. Readers never block.
type Keyring struct {
	cfg       KeyringConfig
	throwAway *tls.Certificate
	current   atomic.Pointer[credentials]
	writing   sync.Mutex
}

// credentials is one consistent set. Without an authority it has a token at most.
type credentials struct {
	authority     *Authority
	serving, peer *tls.Certificate
	token         Token
	// proofKey waits for the derivation, if that is still running.
	proofKey func() ProofKey
}

// throwAwayName marks the certificate of a node that has no CA yet.
const throwAwayName = "etcd-supervisor (not joined yet)"

// OpenKeyring loads what the data directory holds. It writes nothing.
func OpenKeyring(cfg KeyringConfig) (*Keyring, error) {
	der, key, err := selfSigned(&x509.Certificate{Subject: pkix.Name{CommonName: throwAwayName}})
	if err != nil {
		return nil, fmt.Errorf("make a throw-away certificate: %w", err)
	}
	k := &Keyring{cfg: cfg, throwAway: &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}
	switch authority, err := LoadAuthority(cfg.Dir); {
	case err == nil:
		_, err = k.adopt(authority)
		return k, err
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	}
	k.forget()
	return k, nil
}

// forget falls back on a token alone: the stored one, which pins the CA that
// this node had, unless the settings have another.
func (k *Keyring) forget() {
	token := k.cfg.Token
	if text, err := os.ReadFile(k.cfg.Dir.Token()); err == nil {
		if stored, err := ParseToken(string(text)); err == nil && stored.IsFull() && (!token.IsSet() || stored.Accepts(token)) {
			token = stored
		}
	}
	c := &credentials{token: token, proofKey: sync.OnceValue(func() ProofKey {
		if !token.IsSet() {
			return nil
		}
		return deriveProofKey(token.secret)
	})}
	go c.proofKey() // The API need not wait for it.
	k.current.Store(c)
}

// Drop runs remove, which takes the trust off the disk, and forgets it.
func (k *Keyring) Drop(remove func() error) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if err := remove(); err != nil {
		return err
	}
	k.forget()
	return nil
}

// Create makes the CAs of a new cluster, and a secret if there is none.
func (k *Keyring) Create() error {
	c := k.current.Load()
	secret, key := c.token.secret, c.proofKey()
	if secret == "" {
		secret = rand.Text()
		key = deriveProofKey(secret)
	}
	trust, err := newTrust(secret, key)
	if err != nil {
		return err
	}
	return k.Install(trust)
}

// Install stores a cluster's trust and makes this node's certificates.
func (k *Keyring) Install(trust cluster.Trust) error {
	authority, err := ParseAuthority(trust)
	if err != nil {
		return err
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	// The CA is on disk before anything is signed with it.
	if err := k.storeAuthority(authorityFiles(k.cfg.Dir)[0], authority); err != nil {
		return err
	}
	return k.refresh(authority)
}

// storeAuthority writes one copy of the CAs. If another cluster's are there, as
// when files are copied in under a running node, they may be the only ones left of
// that cluster, and are kept.
func (k *Keyring) storeAuthority(path string, authority *Authority) error {
	found, _ := os.ReadFile(path)
	if bytes.Equal(found, authority.Trust()) {
		return nil
	}
	if other, err := ParseAuthority(found); err == nil && other.CAHash() != authority.CAHash() {
		kept, err := k.cfg.Dir.KeepKeys(found, clock.Now())
		if err != nil {
			return err
		}
		logging.Audit(k.cfg.Log, "set-aside", k.cfg.Name, k.cfg.Name, logging.Done).
			Msgf("%s held another cluster's CAs; they are kept as %s", datadir.Readable(path), kept)
	}
	return datadir.WriteFile(path, authority.Trust(), 0o600)
}

// Refresh renews the certificates that are due and derives again any file that
// is missing or damaged. When all is well it writes nothing.
func (k *Keyring) Refresh() error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if authority := k.Authority(); authority != nil {
		return k.refresh(authority)
	}
	return nil
}

func (k *Keyring) refresh(authority *Authority) error {
	leaves, err := k.adopt(authority)
	if err != nil || leaves == nil {
		return err
	}
	dir := k.cfg.Dir
	for _, path := range authorityFiles(dir) {
		err = cmp.Or(err, k.storeAuthority(path, authority))
	}
	err = cmp.Or(err,
		datadir.WriteFile(dir.Token(), []byte(authority.token.Reveal()+"\n"), 0o600),
		datadir.WriteFile(ServingFiles(dir).CA, authority.Serving.PEM(), 0o644),
		datadir.WriteFile(PeerFiles(dir).CA, authority.Peer.PEM(), 0o644))
	var renewed []string
	for _, leaf := range leaves {
		if storeErr := leaf.Store(); storeErr != nil {
			err = cmp.Or(err, storeErr)
		} else if leaf.New {
			renewed = append(renewed, leaf.leaf.CertFile[len(dir)+1:])
		}
	}
	if len(renewed) > 0 {
		logging.Audit(k.cfg.Log, "issue-certificates", k.cfg.Name, k.cfg.Name, logging.Done).Strs("files", renewed).Msg("issued this node's certificates")
	}
	return err
}

// adopt puts an authority to use in memory, which works on a full disk too.
// While the clock is not set it signs nothing, and returns no certificates.
func (k *Keyring) adopt(a *Authority) ([]*Issued, error) {
	now := clock.Now()
	if problem.OfUnsetClock(now) != nil {
		k.current.Store(&credentials{authority: a, serving: stored(a.Serving, ServingFiles(k.cfg.Dir)), peer: stored(a.Peer, PeerFiles(k.cfg.Dir)), token: a.token, proofKey: a.key})
		return nil, nil //nolint:nilerr // The join loop reports the clock.
	}
	obtain := func(ca *CA, f Files, name string, role Role, hosts []string) (*Issued, error) {
		return ca.Obtain(Leaf{CertFile: f.Cert, KeyFile: f.Key, Name: name, Role: role, Hosts: hosts, Lifetime: k.cfg.Lifetime}, now)
	}
	serving, err1 := obtain(a.Serving, ServingFiles(k.cfg.Dir), ServingName, "", k.cfg.Hosts)
	peer, err2 := obtain(a.Peer, PeerFiles(k.cfg.Dir), k.cfg.Name, RoleMember, k.cfg.Hosts)
	client, err3 := obtain(a.Serving, ClientFiles(k.cfg.Dir), "root", RoleClient, nil)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, fmt.Errorf("sign this node's certificates: %w", err)
	}
	k.current.Store(&credentials{authority: a, serving: &serving.Certificate, peer: &peer.Certificate, token: a.token, proofKey: a.key})
	return []*Issued{serving, peer, client}, nil
}

// stored returns the certificate in the files whatever its dates, or nil.
func stored(ca *CA, f Files) *tls.Certificate {
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil
	}
	pair.Certificate = append(pair.Certificate, ca.cert.Raw)
	return &pair
}

// Authority returns the cluster's authority, or nil before the node has it.
func (k *Keyring) Authority() *Authority { return k.current.Load().authority }

// Token returns the best token that the node has, which may be none.
func (k *Keyring) Token() Token { return k.current.Load().token }

// ProofKey returns the key for Token, or nil.
func (k *Keyring) ProofKey() ProofKey { return k.current.Load().proofKey() }

// Usable reports whether etcd could run on the certificates that are on disk.
func Usable(d datadir.Dir, now time.Time) bool {
	for _, files := range []Files{ServingFiles(d), PeerFiles(d)} {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		ca, _ := os.ReadFile(files.CA)
		if err != nil || now.After(pair.Leaf.NotAfter) || !x509.NewCertPool().AppendCertsFromPEM(ca) {
			return false
		}
	}
	return true
}
