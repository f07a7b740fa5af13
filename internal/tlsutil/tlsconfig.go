package tlsutil

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
)

// What can be wrong with the certificate of a node that was called.
var (
	ErrSelf      = errors.New("this node reached itself")
	ErrNotJoined = errors.New("the node there has not joined a cluster")
	ErrForeignCA = errors.New("its certificate is from another CA")
	ErrNoTrust   = errors.New("this node has no CA yet")
)

// APIConfig serves the API: with a throw-away certificate until the node has
// its CA, so that a stuck joiner can still be asked why. Client certificates
// are checked for each request, by Identify, so that a bad one gets a 401.
func (k *Keyring) APIConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if c := k.current.Load(); c.serving != nil {
				return c.serving, nil
			}
			return k.throwAway, nil
		},
	}
}

// Identify returns the role of a client certificate from one of the two CAs.
func (a *Authority) Identify(cert *x509.Certificate, now time.Time) (Role, error) {
	if bytes.Equal(cert.RawIssuer, a.Peer.cert.RawSubject) {
		return RoleMember, a.Peer.Verify(cert, x509.ExtKeyUsageClientAuth, now)
	}
	role := RoleOf(cert)
	if role != RoleAdmin && role != RoleMonitor {
		role = RoleClient
	}
	return role, a.Serving.Verify(withoutMark(cert), x509.ExtKeyUsageClientAuth, now)
}

// MemberConfig calls another supervisor of this cluster. It checks the CA and
// not the host name: the URL may be a load balancer's, or one that another
// member has taken over, and the reply says who is there.
func (k *Keyring) MemberConfig() *tls.Config {
	cfg := unverified(func(leaf *x509.Certificate, _ *tls.ConnectionState) error {
		authority := k.Authority()
		switch {
		case authority == nil:
			return ErrNoTrust
		case leaf.Subject.CommonName == throwAwayName:
			return ErrNotJoined
		case !authority.Serving.Signed(leaf):
			return ErrForeignCA
		}
		return authority.Serving.Verify(leaf, x509.ExtKeyUsageServerAuth, clock.Now())
	})
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.peerCertificate() }
	return cfg
}

// HandshakeConfig makes first contact. A full token lets the handshake finish
// only with a holder of the pinned CA. With a bare one, the proofs do that job.
func (k *Keyring) HandshakeConfig() *tls.Config {
	return unverified(func(leaf *x509.Certificate, conn *tls.ConnectionState) error {
		c := k.current.Load()
		switch {
		case k.IsOwn(conn), !c.token.IsFull():
			return nil
		case leaf.Subject.CommonName == throwAwayName:
			return ErrNotJoined
		}
		ca := conn.PeerCertificates[len(conn.PeerCertificates)-1]
		if hashCA(certPEM(ca.Raw)) != c.token.caHash {
			return ErrForeignCA
		}
		// Dates are left to the comparison of clocks, which explains itself.
		return (&CA{pool: poolOf(ca)}).Verify(leaf, x509.ExtKeyUsageServerAuth, leaf.NotBefore)
	})
}

// IsOwn reports whether the server on a connection is this process, before it has CAs.
func (k *Keyring) IsOwn(conn *tls.ConnectionState) bool {
	return bytes.Equal(conn.PeerCertificates[0].Raw, k.throwAway.Certificate[0])
}

// ProbeConfig tries this node's own client port, with a certificate for these hosts
// that is made for the one call. The node's stored one will not do: an operator
// may have revoked it, while all applications get in.
func (k *Keyring) ProbeConfig(hosts []string) (*tls.Config, error) {
	authority := k.Authority()
	if authority == nil {
		return nil, ErrNoTrust
	}
	leaf := Leaf{Name: "etcd-supervisor probe", Role: RoleClient, Hosts: hosts, Lifetime: backdate}
	issued, err := authority.Serving.sign(leaf, nil, time.Now())
	if err != nil {
		return nil, err
	}
	cfg := unverified(func(served *x509.Certificate, _ *tls.ConnectionState) error {
		return authority.Serving.Verify(served, x509.ExtKeyUsageServerAuth, clock.Now())
	})
	cfg.Certificates = []tls.Certificate{issued.Certificate}
	return cfg, nil
}

// ClaimConfig calls a stranger, to whom nothing secret is said.
func ClaimConfig() *tls.Config {
	return unverified(func(*x509.Certificate, *tls.ConnectionState) error { return nil })
}

// PeerConfig speaks on a peer port, in either direction, as strictly as etcd.
func (k *Keyring) PeerConfig() (*tls.Config, error) {
	c := k.current.Load()
	if c.peer == nil {
		return nil, ErrNoTrust
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Time: clock.Now, Certificates: []tls.Certificate{*c.peer},
		RootCAs: c.authority.Peer.pool, ClientCAs: c.authority.Peer.pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

func (k *Keyring) peerCertificate() (*tls.Certificate, error) {
	if c := k.current.Load(); c.peer != nil {
		return c.peer, nil
	}
	return nil, ErrNoTrust
}

// Recognising is for a handshake that only finds out whether the CA signed the other
// side's certificate. It shows none of its own.
func (ca *CA) Recognising() *tls.Config {
	return unverified(func(leaf *x509.Certificate, _ *tls.ConnectionState) error {
		return leaf.CheckSignatureFrom(ca.cert)
	})
}

// unverified replaces the standard check of the server's certificate by check.
func unverified(check func(*x509.Certificate, *tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place.
		VerifyConnection:   func(conn tls.ConnectionState) error { return check(conn.PeerCertificates[0], &conn) },
	}
}

func poolOf(cert *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(cert)
	return pool
}
