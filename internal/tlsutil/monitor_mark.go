package tlsutil

// A monitor's certificate must open the API and not etcd, although both trust the serving
// CA. So it carries a mark that makes etcd's TLS refuse it, and that the API knows to
// overlook. The mark has two forms:
//
//   - It is the only extended key usage. etcd wants the usage "client authentication".
//   - It is a critical extension, which whoever does not know it must refuse. Some TLS
//     libraries, such as rustls, do not even load such a certificate. But it is the only
//     form that releases below cluster.LevelPlainCertificates accept.

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
)

// monitorMark identifies the mark in both forms. The arc 2.25 needs no registration.
func monitorMark() asn1.ObjectIdentifier { return asn1.ObjectIdentifier{2, 25, 1949137203} }

func isMonitorMark(id asn1.ObjectIdentifier) bool { return id.Equal(monitorMark()) }

// addMonitorMark puts the mark on a certificate that is about to be signed.
func addMonitorMark(template *x509.Certificate, critical bool) {
	if critical {
		template.ExtraExtensions = []pkix.Extension{{Id: monitorMark(), Critical: true, Value: asn1.NullBytes}}
		return
	}
	template.ExtKeyUsage = nil
	template.UnknownExtKeyUsage = []asn1.ObjectIdentifier{monitorMark()}
}

// HasCriticalMark reports whether a certificate has the mark as a critical extension.
func HasCriticalMark(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.UnhandledCriticalExtensions, isMonitorMark)
}

// withoutMonitorMark returns a copy of a certificate that the API can verify as an ordinary
// client's. The signature is checked over the raw bytes, which stay as they are.
func withoutMonitorMark(cert *x509.Certificate) *x509.Certificate {
	unmarked := *cert
	extensions := slices.Clone(cert.UnhandledCriticalExtensions)
	unmarked.UnhandledCriticalExtensions = slices.DeleteFunc(extensions, isMonitorMark)
	if slices.ContainsFunc(cert.UnknownExtKeyUsage, isMonitorMark) {
		unmarked.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	return &unmarked
}
