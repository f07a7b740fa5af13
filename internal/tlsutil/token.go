// Package tlsutil owns a node's trust: the cluster's two CAs, the certificates
// made from them, the token, and the proofs with which strangers show that they
// know it.
//
// One CA signs serving and client certificates, the other signs members, so
// that no application's certificate can speak raft. A CA is made once, by the
// founder; a node that loses its copy fetches it again.
package tlsutil

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
)

// ShortSecret is the length below which a secret could be guessed offline by a
// server that poses as a member.
const ShortSecret = 16

// Token is the cluster's shared secret and, in its full form, a pin of its CA.
// The zero value is no token. Printing one shows no secret.
type Token struct {
	secret string
	caHash string
}

var (
	fullToken  = regexp.MustCompile(`(?s)^K10([0-9a-fA-F]{64})::server:(.+)$`)
	brokenFull = regexp.MustCompile(`^K10([0-9a-fA-F]{32}|.*::)`)
)

// ParseToken reads a bare secret or a full token. Errors never quote it.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Token{}, errors.New("the token is empty")
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return Token{}, errors.New("the token has a line break or a control character in it")
	}
	if m := fullToken.FindStringSubmatch(text); m != nil {
		return Token{caHash: strings.ToLower(m[1]), secret: m[2]}, nil
	}
	// Taking a damaged full token for a bare secret would drop the pin, and
	// could found a second cluster.
	if brokenFull.MatchString(text) {
		return Token{}, errors.New("the token begins with K10 but is not K10<64 hex digits>::server:<secret>; copy it again from `supervisor token show`")
	}
	return Token{secret: text}, nil
}

// IsSet reports whether there is a token.
func (t Token) IsSet() bool { return t.secret != "" }

// IsFull reports whether the token pins a CA.
func (t Token) IsFull() bool { return t.caHash != "" }

// IsShort reports whether the secret is weak enough to warn about.
func (t Token) IsShort() bool { return t.IsSet() && len(t.secret) < ShortSecret }

// Reveal returns the token as a user would type it.
func (t Token) Reveal() string {
	if t.IsFull() {
		return "K10" + t.caHash + "::server:" + t.secret
	}
	return t.secret
}

// Secret returns the token without its pin.
func (t Token) Secret() string { return t.secret }

func (Token) String() string { return "********" }

// GoString keeps the secret out of %#v.
func (t Token) GoString() string { return t.String() }

// Accepts reports, in constant time, whether other has the same secret and no
// conflicting pin.
func (t Token) Accepts(other Token) bool {
	a, b := sha256.Sum256([]byte(t.secret)), sha256.Sum256([]byte(other.secret))
	same := subtle.ConstantTimeCompare(a[:], b[:]) == 1
	return same && t.IsSet() && (!t.IsFull() || !other.IsFull() || t.caHash == other.caHash)
}

func hashCA(caPEM []byte) string {
	sum := sha256.Sum256(caPEM)
	return hex.EncodeToString(sum[:])
}
