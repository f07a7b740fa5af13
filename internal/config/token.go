package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// readToken reads token-file or, failing both settings, systemd's credential.
func (s *Settings) readToken(all entries, environ []string) error {
	path, where := s.tokenFile, all[nameTokenFile].where
	for _, variable := range environ {
		if dir, ok := strings.CutPrefix(variable, "CREDENTIALS_DIRECTORY="); ok && path == "" && !s.Token.IsSet() {
			if _, err := os.Stat(filepath.Join(dir, nameToken)); err == nil {
				path, where = filepath.Join(dir, nameToken), "systemd credential"
			}
		}
	}
	if path == "" {
		return nil
	}
	s.tokenFile, s.tokenSource = path, where
	return s.readTokenFile()
}

// RetryToken reads a token-file that was not there before. It may be on the data
// directory's disk, and have arrived with it.
func (s *Settings) RetryToken() {
	if s.TokenFault != nil {
		s.TokenFault = s.readTokenFile()
	}
}

func (s *Settings) readTokenFile() error {
	text, err := readText(s.tokenFile)
	if err == nil {
		s.Token, err = tlsutil.ParseToken(text)
	}
	if err != nil {
		return &Error{s.tokenSource, fmt.Errorf("token-file %s: %w", s.tokenFile, err)}
	}
	return nil
}
