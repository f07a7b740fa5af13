package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// keepStrongerToken drops the weaker of token and token-file, which are two ways to give
// one setting. It returns the rank of the one that stays.
func (l *loader) keepStrongerToken() rank {
	token := l.entries[nameToken]
	file := l.entries[nameTokenFile]
	if token.isSet() && file.isSet() {
		if token.rank == file.rank {
			l.faults.add(file.where, fmt.Errorf("token-file and token (%s) are both set; keep only one", token.where))
		}
		if token.rank < file.rank {
			delete(l.entries, nameToken)
		} else {
			delete(l.entries, nameTokenFile)
		}
	}
	return max(token.rank, file.rank)
}

// loadToken reads token-file, which was set at source. If neither that nor token is set,
// it reads the credential "token" that systemd may have handed to the service.
func (s *Settings) loadToken(source string, environ []string) error {
	if s.tokenFile == "" && !s.Token.IsSet() {
		s.tokenFile = systemdCredential(environ)
		source = "systemd credential"
	}
	if s.tokenFile == "" {
		return nil
	}
	s.tokenFileSource = source
	return s.readTokenFile()
}

// systemdCredential returns the path of systemd's credential "token", or "" if there is none.
func systemdCredential(environ []string) string {
	for _, variable := range environ {
		dir, found := strings.CutPrefix(variable, "CREDENTIALS_DIRECTORY=")
		if !found {
			continue
		}
		path := filepath.Join(dir, nameToken)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// RetryToken reads token-file again if it could not be read before. The file may be on
// the same disk as the data directory, and so appear when that disk is mounted.
func (s *Settings) RetryToken() {
	if s.TokenFault != nil {
		s.TokenFault = s.readTokenFile()
	}
}

// PreferStoredToken makes a command on a member use the token in its data directory, since
// the one in a settings file may be that of an earlier cluster. A token from a flag or a
// variable was given for this very command, and stays.
func (s *Settings) PreferStoredToken(stored tlsutil.Token) {
	if !s.TokenOverridden {
		s.Token = stored
	}
}

func (s *Settings) readTokenFile() error {
	text, err := readText(s.tokenFile)
	if err == nil {
		s.Token, err = tlsutil.ParseToken(text)
	}
	if err != nil {
		return &Error{Where: s.tokenFileSource, Err: fmt.Errorf("token-file %s: %w", s.tokenFile, err)}
	}
	return nil
}
