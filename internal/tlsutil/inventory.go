package tlsutil

// This file keeps the list of certificates that a node knows of, so that it can warn before
// one expires. It keeps a copy of each that was issued for an application, without the key.

import (
	"bytes"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Kind says who renews a certificate.
type Kind string

// The kinds.
const (
	// KindNode is renewed by the node itself.
	KindNode Kind = "node"
	// KindIssued is renewed by running `cert issue` again.
	KindIssued Kind = "issued"
)

// DefaultLifetime is that of a certificate from `cert issue`.
const DefaultLifetime = 365 * 24 * time.Hour

// Listed is one line of `cert list`.
type Listed struct {
	Name     string    `json:"name"`
	Kind     Kind      `json:"kind"`
	Role     Role      `json:"role,omitempty"`
	NotAfter time.Time `json:"notAfter"`
	File     string    `json:"file"`
	// Lifetime is what it was issued for.
	Lifetime     time.Duration `json:"-"`
	NoCommonName bool          `json:"noCommonName,omitempty"`
}

// List returns the node's own certificates, and the latest of each name that was issued
// on it. It leaves out files that it cannot read.
func List(dir datadir.Dir) []Listed {
	list := []Listed{}
	for _, files := range nodeFiles(dir) {
		list = appendListed(list, files.Cert, KindNode)
	}
	for _, path := range registeredFiles(dir) {
		list = appendListed(list, path, KindIssued)
	}
	return list
}

func appendListed(list []Listed, path string, kind Kind) []Listed {
	cert := readCert(path)
	if cert == nil {
		return list
	}
	signedAt := cert.NotBefore.Add(backdate)
	return append(list, Listed{
		Name:         strings.TrimSuffix(filepath.Base(path), ".crt"),
		Kind:         kind,
		Role:         RoleOf(cert),
		NotAfter:     cert.NotAfter,
		File:         path,
		Lifetime:     cert.NotAfter.Sub(signedAt),
		NoCommonName: cert.Subject.CommonName == "",
	})
}

// Register adds a certificate that `cert issue` has made to the list, in the place of an
// earlier one with the same name. It returns the certificate, or nil if the list had it.
func (k *Keyring) Register(text []byte) (*x509.Certificate, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	cert, err := parseCert(text)
	if err != nil || !k.mayRegister(cert) {
		return nil, problem.New(problem.BadRequest, "that is not a client certificate of this cluster")
	}
	path := registeredFile(k.cfg.Dir, NameOf(cert))
	// It is encoded again, so that nothing else in the text is stored.
	certOnly := encodeCert(cert.Raw)
	registered, _ := os.ReadFile(path)
	if bytes.Equal(registered, certOnly) {
		return nil, nil
	}
	if err := datadir.WriteFile(path, certOnly, publicMode); err != nil {
		return nil, datadir.Explain("note the certificate", err)
	}
	return cert, nil
}

// mayRegister reports whether a certificate is this cluster's, and has a name that is safe
// as the name of a file.
func (k *Keyring) mayRegister(cert *x509.Certificate) bool {
	authority := k.Authority()
	if authority == nil || !authority.Serving.Signed(cert) {
		return false
	}
	return cluster.CheckName(NameOf(cert)) == nil
}

// Forget takes an issued certificate off the list, and reports whether it was on it. The
// certificate stays valid. The caller must have checked the name with cluster.CheckName.
func (k *Keyring) Forget(name string) (bool, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	err := os.Remove(registeredFile(k.cfg.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
