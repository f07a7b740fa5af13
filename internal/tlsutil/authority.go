package tlsutil

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Authority is all the keys that a cluster's members share: both CAs and the token. It
// never changes once it is parsed. Its encoded form is a cluster.Trust.
type Authority struct {
	redacted
	// Serving signs the certificates of servers, applications and operators.
	Serving *CA
	// Peer signs those of members.
	Peer *CA

	token    Token
	proofKey ProofKey
	encoded  hidden[cluster.Trust]
}

// Token is the cluster's full token.
func (a *Authority) Token() Token { return a.token }

// CAHash is the pin in the full token.
func (a *Authority) CAHash() string { return a.token.caHash }

// Trust is the authority as it is stored, and as it is sent to a node that has proved the
// token. It holds the private keys and the secret.
func (a *Authority) Trust() cluster.Trust { return a.encoded.reveal() }

// Identify returns the role of a client certificate. The role counts only if the error is
// nil, which means that one of the two CAs signed the certificate and that it is valid.
//
// Only the peer CA makes a member, whatever role a certificate names.
func (a *Authority) Identify(cert *x509.Certificate, now time.Time) (Role, error) {
	if bytes.Equal(cert.RawIssuer, a.Peer.cert.RawSubject) {
		return RoleMember, a.Peer.Verify(cert, x509.ExtKeyUsageClientAuth, now)
	}
	role := RoleOf(cert)
	if role != RoleAdmin && role != RoleMonitor {
		role = RoleClient
	}
	return role, a.Serving.Verify(withoutMonitorMark(cert), x509.ExtKeyUsageClientAuth, now)
}

// replacementLabel begins the text that MAC covers. All releases must agree on that text.
const replacementLabel = "succession"

// MAC authenticates the notice that one cluster replaces another.
//
// After a restore with other CAs, the old members cannot verify the new cluster's
// certificates. The restoring node therefore authenticates its notice with the old
// authority, which they have.
func (a *Authority) MAC(notice cluster.Replacement) string {
	mac := hmac.New(sha256.New, a.Peer.macKey.reveal())
	_, _ = fmt.Fprintln(mac, replacementLabel, notice.Of, notice.By, notice.Accepted.Revision, notice.Accepted.Term)
	return hex.EncodeToString(mac.Sum(nil))
}

// HasValidMAC reports whether a holder of this authority made the notice.
func (a *Authority) HasValidMAC(notice cluster.Replacement) bool {
	return hmac.Equal([]byte(notice.MAC), []byte(a.MAC(notice)))
}

// storedAuthority is the JSON inside a cluster.Trust. It exists only while one is being
// encoded or decoded.
type storedAuthority struct {
	Serving storedCA `json:"servingCA"`
	Peer    storedCA `json:"peerCA"`
	Secret  string   `json:"secret"`
	// ProofKey is derived from Secret. It is stored so that a restart need not run Argon2id.
	ProofKey []byte `json:"proofKey"`
	// Sum catches a flipped bit in Secret or ProofKey, which nothing else checks.
	Sum string `json:"sum"`
}

// Format writes the mask. The JSON of this type is the stored form, and has the keys.
func (storedAuthority) Format(out fmt.State, verb rune) { redacted{}.Format(out, verb) }

func (s storedAuthority) checksum() string {
	sum := sha256.Sum256(append([]byte(s.Secret), s.ProofKey...))
	return hex.EncodeToString(sum[:])
}

// NewTrust makes the CAs of a new cluster that has the token's secret. It ignores a pin.
func NewTrust(token Token) (cluster.Trust, error) {
	return newTrust(token.Secret(), deriveProofKey(token.Secret()))
}

func newTrust(secret string, key ProofKey) (cluster.Trust, error) {
	serving, servingErr := newCA(servingCAName)
	peer, peerErr := newCA(peerCAName)
	if err := errors.Join(servingErr, peerErr); err != nil {
		return nil, err
	}
	stored := storedAuthority{Serving: serving, Peer: peer, Secret: secret, ProofKey: key.reveal()}
	stored.Sum = stored.checksum()
	return json.MarshalIndent(stored, "", "  ") //nolint:gosec // This is the file that holds the secret.
}

// ParseAuthority decodes and checks a stored or received authority.
func ParseAuthority(trust cluster.Trust) (*Authority, error) {
	var stored storedAuthority
	if err := json.Unmarshal(trust, &stored); err != nil {
		// The decoder's own text could quote a part of a key.
		return nil, errors.New("the CA bundle is not valid JSON")
	}
	if stored.Secret == "" || stored.Sum != stored.checksum() {
		return nil, errors.New("the CA bundle fails its checksum")
	}
	serving, servingErr := stored.Serving.parse()
	peer, peerErr := stored.Peer.parse()
	if err := errors.Join(servingErr, peerErr); err != nil {
		return nil, fmt.Errorf("the CA bundle is damaged: %w", err)
	}
	return &Authority{
		Serving:  serving,
		Peer:     peer,
		token:    Token{secret: hide(stored.Secret), caHash: hashCA(serving.PEM())},
		proofKey: proofKeyOf(stored.ProofKey),
		encoded:  hide(trust),
	}, nil
}
