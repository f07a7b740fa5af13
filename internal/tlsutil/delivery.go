package tlsutil

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// servingCAName begins the name of every cluster's serving CA. It tells our files
// from another program's. That guards against a mistake, and proves nothing.
const servingCAName = "etcd-supervisor CA"

// Delivery is what `cert issue` is about to write into an application's folder:
// ca.crt, the certificate and its key.
type Delivery struct {
	// Foreign are the files in the way that no supervisor made. The caller goes
	// ahead only if the operator has said to replace them.
	Foreign []string

	// ofOtherCluster are the files in the way that a supervisor made with other CAs,
	// as they are after a restore. That cluster may still run, so they are kept.
	ofOtherCluster []string
	ca             *CA
	issued         *Issued
	// caFile is empty if that file already has the CA.
	caFile string
}

// PlanDelivery looks at the files that a certificate would replace. It writes nothing.
func (ca *CA) PlanDelivery(issued *Issued) (*Delivery, error) {
	leaf := issued.leaf
	caFile := filepath.Join(filepath.Dir(leaf.CertFile), "ca.crt")
	oldCA, err1 := readOccupant(caFile)
	oldCert, err2 := readOccupant(leaf.CertFile)
	oldKey, err3 := readOccupant(leaf.KeyFile)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}

	d := &Delivery{ca: ca, issued: issued}
	// A bundle that someone has made of our CA and others does its job, and stays.
	if !bytes.Contains(oldCA.text, ca.PEM()) {
		d.caFile = caFile
		d.replace(oldCA, func(cert *x509.Certificate) bool { return cert.IsCA })
	}
	if !bytes.Equal(oldCert.text, issued.certPEM) {
		// The node's own certificates have hosts or another name.
		d.replace(oldCert, func(cert *x509.Certificate) bool {
			return NameOf(cert) == leaf.Name && len(cert.DNSNames)+len(cert.IPAddresses) == 0
		})
	}
	// Obtain keeps any key of the kind that we make, so one that differs is not ours.
	if !bytes.Equal(oldKey.text, issued.keyPEM) && !oldKey.vacant() {
		d.Foreign = append(d.Foreign, oldKey.path)
	}
	return d, nil
}

// replace notes whose certificate file is in the way. fits says whether a
// supervisor would have put that certificate under that name.
func (d *Delivery) replace(old occupant, fits func(*x509.Certificate) bool) {
	if old.vacant() {
		return
	}
	cert := old.soleCertificate()
	switch {
	case old.isLink || cert == nil || !strings.HasPrefix(cert.Issuer.CommonName, servingCAName+" ") || !fits(cert):
		d.Foreign = append(d.Foreign, old.path)
	case !d.ca.Signed(cert):
		d.ofOtherCluster = append(d.ofOtherCluster, old.path)
	}
}

// Changes reports whether Store has anything to write.
func (d *Delivery) Changes() bool { return d.issued.New || d.caFile != "" }

// Store writes the files. It first copies each that is not this cluster's, and
// returns the paths of those copies.
func (d *Delivery) Store() ([]string, error) {
	var copies []string
	for _, path := range slices.Concat(d.Foreign, d.ofOtherCluster) {
		kept, err := datadir.KeepCopy(path)
		if err != nil {
			return nil, fmt.Errorf("keep a copy of %s: %w", path, err)
		}
		copies = append(copies, kept)
	}
	if d.caFile != "" {
		if err := datadir.WriteFile(d.caFile, d.ca.PEM(), 0o644); err != nil {
			return nil, err
		}
	}
	return copies, d.issued.Store()
}

// occupant is what a path holds now.
type occupant struct {
	path   string
	text   []byte
	isLink bool
}

func readOccupant(path string) (occupant, error) {
	o := occupant{path: path}
	_, err := os.Readlink(path)
	o.isLink = err == nil
	o.text, err = os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil
	}
	return o, err
}

// vacant reports whether writing to the path loses nothing.
func (o occupant) vacant() bool { return len(o.text) == 0 && !o.isLink }

// soleCertificate returns nil unless the file is one certificate and nothing else.
func (o occupant) soleCertificate() *x509.Certificate {
	cert, err := parseCert(o.text)
	if err != nil || !bytes.Equal(o.text, certPEM(cert.Raw)) {
		return nil
	}
	return cert
}
