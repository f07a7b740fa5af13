package tlsutil

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// CA is one certificate authority, with its key.
type CA struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pool *x509.CertPool
	// secret is a hash of the key's file.
	secret []byte
}

// PEM is the CA's certificate file.
func (ca *CA) PEM() []byte { return certPEM(ca.cert.Raw) }

// Verify checks that the CA signed leaf for the given use.
func (ca *CA) Verify(leaf *x509.Certificate, use x509.ExtKeyUsage, now time.Time) error {
	_, err := leaf.Verify(x509.VerifyOptions{Roots: ca.pool, KeyUsages: []x509.ExtKeyUsage{use}, CurrentTime: now})
	return err
}

// Signed reports whether the CA signed leaf, whatever its dates.
func (ca *CA) Signed(leaf *x509.Certificate) bool { return leaf.CheckSignatureFrom(ca.cert) == nil }

// Authority is all that makes a node one of a cluster's own.
type Authority struct {
	// Serving signs serving and client certificates; Peer signs members.
	Serving, Peer *CA
	token         Token
	proofKey      ProofKey
	encoded       cluster.Trust
}

// Token is the cluster's full token.
func (a *Authority) Token() Token { return a.token }

func (a *Authority) key() ProofKey { return a.proofKey }

// CAHash is the pin in the full token.
func (a *Authority) CAHash() string { return a.token.caHash }

// Trust is the authority as it is stored, and sent to a node that has proved
// the token.
func (a *Authority) Trust() cluster.Trust { return a.encoded }

// MAC vouches for a succession to the members that have these CAs.
func (a *Authority) MAC(s cluster.Replacement) string {
	mac := hmac.New(sha256.New, a.Peer.secret)
	_, _ = fmt.Fprintln(mac, "succession", s.Of, s.By, s.Accepted.Revision, s.Accepted.Term)
	return hex.EncodeToString(mac.Sum(nil))
}

// HasValidMAC reports whether a holder of these CAs sealed the succession.
func (a *Authority) HasValidMAC(s cluster.Replacement) bool {
	return hmac.Equal([]byte(s.MAC), []byte(a.MAC(s)))
}

type storedCA struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

type storedAuthority struct {
	Serving  storedCA `json:"servingCA"`
	Peer     storedCA `json:"peerCA"`
	Secret   string   `json:"secret"`
	ProofKey []byte   `json:"proofKey"`
	// Sum catches a flipped bit in the two fields that nothing else checks.
	Sum string `json:"sum"`
}

func (s storedAuthority) sum() string {
	sum := sha256.Sum256(append([]byte(s.Secret), s.ProofKey...))
	return hex.EncodeToString(sum[:])
}

// NewTrust makes the CAs of a new cluster that has the token's secret.
func NewTrust(t Token) (cluster.Trust, error) { return newTrust(t.secret, deriveProofKey(t.secret)) }

func newTrust(secret string, key ProofKey) (cluster.Trust, error) {
	serving, err1 := newCA(servingCAName)
	peer, err2 := newCA("etcd-supervisor peer CA")
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	stored := storedAuthority{Serving: serving, Peer: peer, Secret: secret, ProofKey: key}
	stored.Sum = stored.sum()
	return json.MarshalIndent(stored, "", "  ") //nolint:gosec // This is the file that holds the secret.
}

// ParseAuthority decodes and checks a stored or received authority.
func ParseAuthority(trust cluster.Trust) (*Authority, error) {
	var stored storedAuthority
	if err := json.Unmarshal(trust, &stored); err != nil {
		return nil, errors.New("the CA bundle is not valid JSON") // The decoder's text could quote a key.
	}
	if stored.Secret == "" || stored.Sum != stored.sum() {
		return nil, errors.New("the CA bundle fails its checksum")
	}
	serving, err1 := stored.Serving.parse()
	peer, err2 := stored.Peer.parse()
	if err := errors.Join(err1, err2); err != nil {
		return nil, fmt.Errorf("the CA bundle is damaged: %w", err)
	}
	token := Token{secret: stored.Secret, caHash: hashCA(serving.PEM())}
	return &Authority{Serving: serving, Peer: peer, token: token, proofKey: stored.ProofKey, encoded: trust}, nil
}

func (s storedCA) parse() (*CA, error) {
	pair, err := tls.X509KeyPair([]byte(s.Cert), []byte(s.Key))
	if err != nil {
		return nil, err
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("the key is not ECDSA")
	}
	if err := pair.Leaf.CheckSignatureFrom(pair.Leaf); err != nil {
		return nil, err
	}
	secret := sha256.Sum256([]byte(s.Key))
	return &CA{cert: pair.Leaf, key: key, pool: poolOf(pair.Leaf), secret: secret[:]}, nil
}

func newCA(name string) (storedCA, error) {
	der, key, err := selfSigned(&x509.Certificate{
		// A random suffix makes another cluster's CA unknown, not a bad signature.
		Subject:  pkix.Name{CommonName: name + " " + rand.Text()[:8]},
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	})
	if err != nil {
		return storedCA{}, err
	}
	keyText, err := keyPEM(key)
	return storedCA{Cert: string(certPEM(der)), Key: string(keyText)}, err
}

// selfSigned makes a certificate that is valid from 2000 with no end (RFC 5280,
// 4.1.2.5), so that a wrong clock at this moment spoils nothing.
func selfSigned(template *x509.Certificate) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	template.NotAfter = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return der, key, err
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func certPEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func keyPEM(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
