package tlsutil

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/crypto/argon2"
)

// ProofKey is the slow derivation of a secret from which proofs are made.
type ProofKey []byte

// deriveProofKey uses Argon2id with 19 MiB and two passes. The salt is fixed:
// only an active impostor ever sees a proof, and it would choose any other salt
// itself. In return each node derives the key once, never for a request.
func deriveProofKey(secret string) ProofKey {
	time.AfterFunc(time.Second, debug.FreeOSMemory) // That memory would double an idle supervisor's.
	return argon2.IDKey([]byte(secret), []byte("etcd-supervisor join proof v1"), 2, 19*1024, 1, sha256.Size)
}

// CallerProof shows the server on this TLS connection, and on no other, that
// the caller knows the secret.
func (k ProofKey) CallerProof(conn *tls.ConnectionState) ([]byte, error) {
	return k.proof(conn, "caller")
}

// ServerProof is the reply to a caller's proof. It vouches for the CA that the
// server hands out, given as its hash, or for having none.
func (k ProofKey) ServerProof(conn *tls.ConnectionState, caHash string) ([]byte, error) {
	return k.proof(conn, "server:"+caHash)
}

func (k ProofKey) proof(conn *tls.ConnectionState, role string) ([]byte, error) {
	// RFC 9266 is sound without further conditions only from TLS 1.3 on.
	if conn == nil || conn.Version < tls.VersionTLS13 {
		return nil, fmt.Errorf("a token proof needs TLS 1.3")
	}
	binding, err := conn.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, sha256.Size)
	if err != nil {
		return nil, fmt.Errorf("bind the proof to the connection: %w", err)
	}
	mac := hmac.New(sha256.New, k)
	mac.Write(binding)
	mac.Write([]byte(role))
	return mac.Sum(nil), nil
}
