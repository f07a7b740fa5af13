package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText reads a small text file, however an editor has saved it. Its error leaves out
// the path, which the caller names.
func readText(path string) (string, error) {
	raw, err := readAtMost(path, MaxFileSize+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", pathErr.Err
	}
	if err != nil {
		return "", err
	}
	if len(raw) > MaxFileSize {
		return "", fmt.Errorf("larger than the limit of %d bytes; check that this is the right file", MaxFileSize)
	}
	return decodeText(raw)
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, limit))
}

// decodeText returns UTF-8 text whose lines end in \n.
func decodeText(raw []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(decoderWithoutBOM(raw)), raw)
	if err != nil {
		return "", err
	}
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	// Bytes of another encoding are harmless in a comment. In a value, checkIsText refuses them.
	return strings.ToValidUTF8(text, string(utf8.RuneError)), nil
}

// decoderWithoutBOM chooses the decoder for a file that has no byte-order mark. As in the
// YAML specification, a zero byte in the first character means UTF-16.
func decoderWithoutBOM(raw []byte) transform.Transformer {
	switch {
	case len(raw) < 2:
		return transform.Nop
	case raw[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case raw[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}
