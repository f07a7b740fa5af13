package tlsutil

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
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

// DefaultLifetime is that of `cert issue`.
const DefaultLifetime = 8760 * time.Hour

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

func issuedFile(d datadir.Dir, name string) string {
	return d.PKI(filepath.Join("issued", name+".crt"))
}

// List returns the node's own certificates, and the latest of each name that was
// issued on it.
func List(d datadir.Dir) []Listed {
	list := []Listed{}
	add := func(path string, kind Kind) {
		text, _ := os.ReadFile(path)
		if cert, err := parseCert(text); err == nil {
			name := strings.TrimSuffix(filepath.Base(path), ".crt")
			list = append(list, Listed{
				Name: name, Kind: kind, Role: RoleOf(cert), NotAfter: cert.NotAfter, File: path,
				Lifetime: cert.NotAfter.Sub(cert.NotBefore.Add(backdate)), NoCommonName: cert.Subject.CommonName == "",
			})
		}
	}
	for _, files := range []Files{ServingFiles(d), PeerFiles(d), ClientFiles(d)} {
		add(files.Cert, KindNode)
	}
	folder := filepath.Dir(issuedFile(d, "x"))
	entries, _ := os.ReadDir(folder)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".crt") {
			add(filepath.Join(folder, e.Name()), KindIssued)
		}
	}
	return list
}

// Register notes a certificate that `cert issue` has made, to warn before it
// expires. It returns the certificate if it was not known yet.
func (k *Keyring) Register(text []byte) (*x509.Certificate, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	cert, err := parseCert(text)
	if authority := k.Authority(); err != nil || authority == nil || !authority.Serving.Signed(cert) || cluster.CheckName(NameOf(cert)) != nil {
		return nil, problem.New(problem.BadRequest, "that is not a client certificate of this cluster")
	}
	path, text := issuedFile(k.cfg.Dir, NameOf(cert)), certPEM(cert.Raw)
	if old, _ := os.ReadFile(path); bytes.Equal(old, text) {
		return nil, nil
	}
	if err := datadir.WriteFile(path, text, 0o644); err != nil {
		return nil, datadir.Explain("note the certificate", err)
	}
	return cert, nil
}

// Forget drops the note of an issued certificate, and reports whether there was one.
func (k *Keyring) Forget(name string) (bool, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	err := os.Remove(issuedFile(k.cfg.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func parseCert(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("no PEM block")
	}
	return x509.ParseCertificate(block.Bytes)
}
