package tlsutil

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// backdate lets a node whose clock is behind accept a fresh certificate.
const backdate = time.Hour

// ServingName is the common name of every serving certificate. It is not the node's
// name, since etcd would take a node called root for its root user.
const ServingName = "etcd-supervisor server"

// Role is what a client certificate opens. It is the certificate's
// organizational unit.
type Role string

// The roles.
const (
	// RoleClient opens etcd only.
	RoleClient Role = "client"
	// RoleMonitor opens the read-only routes of the API only.
	RoleMonitor Role = "monitor"
	// RoleAdmin opens etcd and all of the API but joining.
	RoleAdmin Role = "admin"
	// RoleMember is any certificate from the peer CA.
	RoleMember Role = "member"
)

// Leaf describes a certificate and where its files are.
type Leaf struct {
	CertFile, KeyFile string
	Name              string
	Role              Role
	// NoCommonName puts the name into the organization instead. With auth on, etcd's
	// JSON gateway refuses every certificate that has a common name.
	NoCommonName bool
	// CriticalMark gives a monitor's certificate the form that older releases need.
	CriticalMark bool
	// Hosts makes it a serving certificate for these names and addresses.
	Hosts    []string
	Lifetime time.Duration
}

func (l Leaf) subject() pkix.Name {
	subject := pkix.Name{CommonName: l.Name}
	if l.NoCommonName {
		subject = pkix.Name{Organization: []string{l.Name}}
	}
	if l.Role != "" {
		subject.OrganizationalUnit = []string{string(l.Role)}
	}
	return subject
}

// Issued is a certificate in memory that may not be on disk yet.
type Issued struct {
	tls.Certificate
	// New means that it was just signed.
	New             bool
	leaf            Leaf
	certPEM, keyPEM []byte
}

// Obtain returns the certificate in the leaf's files if it is still good, and
// otherwise signs a new one. The key is kept whenever it is readable, so that a
// renewal replaces one file and no reader ever sees a mismatched pair.
func (ca *CA) Obtain(leaf Leaf, now time.Time) (*Issued, error) {
	certText, _ := os.ReadFile(leaf.CertFile)
	keyText, _ := os.ReadFile(leaf.KeyFile)
	pair, err := tls.X509KeyPair(certText, keyText)
	issued := &Issued{Certificate: pair, leaf: leaf, certPEM: certText, keyPEM: keyText}
	if err != nil || !ca.stillGood(pair.Leaf, leaf, now) {
		if issued, err = ca.sign(leaf, keyText, now); err != nil {
			return nil, err
		}
	}
	// The CA goes along so that a joiner can check it against its token's pin.
	issued.Certificate.Certificate = [][]byte{issued.Leaf.Raw, ca.cert.Raw}
	return issued, nil
}

func (ca *CA) stillGood(cert *x509.Certificate, leaf Leaf, now time.Time) bool {
	if leaf.Role == RoleMonitor && HasCriticalMark(cert) != leaf.CriticalMark {
		return false
	}
	left := cert.NotAfter.Sub(now)
	hosts := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	slices.Sort(hosts)
	return ca.Signed(cert) && cert.Subject.String() == leaf.subject().String() &&
		slices.Equal(hosts, slices.Compact(slices.Sorted(slices.Values(leaf.Hosts)))) &&
		!now.Before(cert.NotBefore) && left > leaf.Lifetime/3 && left <= leaf.Lifetime+backdate
}

func (ca *CA) sign(leaf Leaf, keyText []byte, now time.Time) (*Issued, error) {
	key, err := parseKey(keyText)
	if err != nil {
		if key, err = newKey(); err != nil {
			return nil, err
		}
		if keyText, err = keyPEM(key); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:   leaf.subject(),
		NotBefore: now.Add(-backdate), NotAfter: now.Add(leaf.Lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature,
		// Serving certificates need this too: etcd's JSON gateway calls itself.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if leaf.Role == RoleMonitor {
		markAPIOnly(template, leaf.CriticalMark)
	}
	if len(leaf.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(leaf.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM(der), keyText)
	return &Issued{Certificate: pair, New: true, leaf: leaf, certPEM: certPEM(der), keyPEM: keyText}, err
}

// PEM is the certificate's file.
func (i *Issued) PEM() []byte { return i.certPEM }

// Store writes the files that differ. A certificate whose key was lost goes
// first, so that it is never beside another key.
func (i *Issued) Store() error {
	if key, _ := os.ReadFile(i.leaf.KeyFile); !bytes.Equal(key, i.keyPEM) {
		if err := os.Remove(i.leaf.CertFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := datadir.WriteFile(i.leaf.KeyFile, i.keyPEM, 0o600); err != nil {
		return err
	}
	return datadir.WriteFile(i.leaf.CertFile, i.certPEM, 0o644)
}

// NameOf returns the name under which a certificate was issued.
func NameOf(cert *x509.Certificate) string {
	if names := cert.Subject.Organization; cert.Subject.CommonName == "" && len(names) == 1 {
		return names[0]
	}
	return cert.Subject.CommonName
}

// RoleOf returns the role named in a certificate that the caller has verified.
func RoleOf(cert *x509.Certificate) Role {
	if units := cert.Subject.OrganizationalUnit; len(units) == 1 {
		return Role(units[0])
	}
	return ""
}

func parseKey(text []byte) (*ecdsa.PrivateKey, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("no PEM block")
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if key, ok := parsed.(*ecdsa.PrivateKey); ok {
		return key, nil
	}
	return nil, errors.Join(err, errors.New("not an ECDSA key"))
}
