package tlsutil

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
)

// apiOnly marks a monitor's certificate. etcd trusts the same CA as the API, so
// the mark must make etcd refuse the certificate. It has two forms:
//
//   - As the only extended key usage. etcd wants the usage "client authentication".
//   - As a critical extension, which whoever does not know it must refuse. Some TLS
//     libraries, such as rustls, do not even load it. It is the only form that
//     releases below cluster.LevelPlainCertificates take.
//
// The arc 2.25 needs no registration.
func apiOnly() asn1.ObjectIdentifier { return asn1.ObjectIdentifier{2, 25, 1949137203} }

// markAPIOnly puts the mark on a certificate that is about to be signed.
func markAPIOnly(template *x509.Certificate, critical bool) {
	if critical {
		template.ExtraExtensions = []pkix.Extension{{Id: apiOnly(), Critical: true, Value: asn1.NullBytes}}
		return
	}
	template.ExtKeyUsage = nil
	template.UnknownExtKeyUsage = []asn1.ObjectIdentifier{apiOnly()}
}

// HasCriticalMark reports whether a certificate has the form that not every library loads.
func HasCriticalMark(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.UnhandledCriticalExtensions, apiOnly().Equal)
}

// withoutMark returns the certificate as the API is to verify it. The signature is
// checked over the raw bytes, which stay as they are.
func withoutMark(cert *x509.Certificate) *x509.Certificate {
	understood := *cert
	understood.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(cert.UnhandledCriticalExtensions), apiOnly().Equal)
	if slices.ContainsFunc(cert.UnknownExtKeyUsage, apiOnly().Equal) {
		understood.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	return &understood
}
