package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// maxSocketPath is what fits in sockaddr_un.
const maxSocketPath = 107

// Listen opens a unix socket, replacing a stale one. The caller holds the
// directory's lock, and the directory's mode is the socket's access control.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	// A backup tool may bring a socket back as an empty file.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket && info.Size() > 0 {
		return nil, fmt.Errorf("%s is not a socket; move it away", path)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return withShortPath(path, func(short string) (net.Listener, error) {
		l, err := new(net.ListenConfig).Listen(ctx, "unix", short)
		if unix, ok := l.(*net.UnixListener); ok {
			unix.SetUnlinkOnClose(short == path)
		}
		return l, err
	})
}

// Dial connects to a unix socket.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withShortPath(path, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// withShortPath reaches a socket in a deep directory through a descriptor.
func withShortPath[T any](path string, use func(string) (T, error)) (T, error) {
	if len(path) <= maxSocketPath {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
