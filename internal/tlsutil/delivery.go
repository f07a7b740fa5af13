package tlsutil

// This file writes an application's certificate into a folder that the operator has named.
// The folder may hold other files of the same names, and none of those may be lost.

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

// Delivery is what `cert issue` is about to write into an application's folder: ca.crt,
// the certificate and its key.
type Delivery struct {
	redacted
	// Foreign are the files in the way that no supervisor made. The caller goes ahead only
	// if the operator has said to replace them.
	Foreign []string

	// ofOtherCluster are the files in the way that a supervisor made with other CAs, as
	// they are after a restore. That cluster may still run, so a copy of each is kept.
	ofOtherCluster []string
	ca             *CA
	issued         *Issued
	// caFile is where to write the CA. It is empty if the file there already has the CA.
	caFile string
}

// PlanDelivery looks at the files that a certificate would replace. It writes nothing.
func (ca *CA) PlanDelivery(issued *Issued) (*Delivery, error) {
	wanted := issued.wanted
	oldCA, caErr := readExisting(filepath.Join(filepath.Dir(wanted.CertFile), "ca.crt"))
	oldCert, certErr := readExisting(wanted.CertFile)
	oldKey, keyErr := readExisting(wanted.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	delivery := &Delivery{ca: ca, issued: issued}

	// Someone may have made a bundle of our CA and others. That works, so it stays.
	if !bytes.Contains(oldCA.text.reveal(), ca.PEM()) {
		delivery.caFile = oldCA.path
		isCA := func(cert *x509.Certificate) bool { return cert.IsCA }
		delivery.noteReplaced(oldCA, isCA)
	}
	if !bytes.Equal(oldCert.text.reveal(), issued.certPEM) {
		// A node's own certificates have hosts or another name, and so count as foreign.
		isOfSameApplication := func(cert *x509.Certificate) bool {
			return NameOf(cert) == wanted.Name && len(hostsOf(cert)) == 0
		}
		delivery.noteReplaced(oldCert, isOfSameApplication)
	}
	// Obtain keeps any key of the kind that we make, so one that differs is not ours.
	if !bytes.Equal(oldKey.text.reveal(), issued.keyPEM.reveal()) && !oldKey.isEmpty() {
		delivery.Foreign = append(delivery.Foreign, oldKey.path)
	}
	return delivery, nil
}

// noteReplaced finds out whose certificate file is about to be replaced. belongsThere says
// whether `cert issue` would have written such a certificate under that file name.
func (d *Delivery) noteReplaced(old existingFile, belongsThere func(*x509.Certificate) bool) {
	if old.isEmpty() {
		return
	}
	cert := old.soleCertificate()
	fromSupervisor := cert != nil && strings.HasPrefix(cert.Issuer.CommonName, servingCAName+" ")
	switch {
	case old.isLink || !fromSupervisor || !belongsThere(cert):
		d.Foreign = append(d.Foreign, old.path)
	case !d.ca.Signed(cert):
		d.ofOtherCluster = append(d.ofOtherCluster, old.path)
	}
}

// Changes reports whether Store has anything to write.
func (d *Delivery) Changes() bool { return d.issued.New || d.caFile != "" }

// Store writes the files. It first copies each file in the way that is not this cluster's,
// and returns the paths of those copies.
func (d *Delivery) Store() (copies []string, err error) {
	for _, path := range slices.Concat(d.Foreign, d.ofOtherCluster) {
		kept, err := datadir.KeepCopy(path)
		if err != nil {
			return nil, fmt.Errorf("keep a copy of %s: %w", path, err)
		}
		copies = append(copies, kept)
	}
	if d.caFile != "" {
		if err := datadir.WriteFile(d.caFile, d.ca.PEM(), publicMode); err != nil {
			return nil, err
		}
	}
	return copies, d.issued.Store()
}

// existingFile is what a path holds before the delivery.
type existingFile struct {
	path string
	// text may be a private key. It is empty if there is no file.
	text   hidden[[]byte]
	isLink bool
}

func readExisting(path string) (existingFile, error) {
	_, linkErr := os.Readlink(path)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return existingFile{}, err
	}
	return existingFile{path: path, text: hide(text), isLink: linkErr == nil}, nil
}

// isEmpty reports whether writing to the path loses nothing, not even a link.
func (f existingFile) isEmpty() bool { return len(f.text.reveal()) == 0 && !f.isLink }

// soleCertificate returns nil unless the file is one certificate and nothing else.
func (f existingFile) soleCertificate() *x509.Certificate {
	text := f.text.reveal()
	cert, err := parseCert(text)
	if err != nil || !bytes.Equal(text, encodeCert(cert.Raw)) {
		return nil
	}
	return cert
}
