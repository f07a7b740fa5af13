package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
)

func parseText(text string) (string, error) { return text, nil }

func parseName(text string) (string, error) { return text, cluster.CheckName(text) }

func parseDir(text string) (datadir.Dir, error) {
	path, err := filepath.Abs(text)
	return datadir.Dir(path), err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "y", "1":
		return true, nil
	case "false", "no", "off", "n", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func duration(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("%q is not a duration such as 30s, 10m or 24h", text)
		}
		if d < least {
			return 0, fmt.Errorf("%s is less than the minimum of %s", text, least)
		}
		return d, nil
	}
}

func count(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least {
			return 0, fmt.Errorf("%q is not a number from %d up", text, least)
		}
		return number, nil
	}
}

func parseEndpoint(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return "", errors.New("it must be a host, or http:// or https:// and a host, with no credentials, bucket or path")
	}
	return u.String(), nil
}

var bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)

func parseBucket(text string) (string, error) {
	if !bucketPattern.MatchString(text) {
		return "", fmt.Errorf("%q is not the name of a bucket; a folder goes in s3-folder", text)
	}
	return text, nil
}

// parseFolder gives the folder as objects' keys have it, without "." or a stray slash.
func parseFolder(text string) (string, error) {
	folder := path.Clean(strings.Trim(text, "/"))
	if folder == "." {
		return "", nil
	}
	return folder, nil
}

func parseLookup(text string) (BucketLookup, error) {
	switch lookup := BucketLookup(strings.ToLower(text)); lookup {
	case LookupAuto, LookupDNS, LookupPath:
		return lookup, nil
	}
	return "", fmt.Errorf("%q is not one of auto, dns and path", text)
}

func parseLevel(text string) (zerolog.Level, error) {
	switch name := strings.ToLower(text); name {
	case "trace", "debug", "info", "warn", "error":
		return zerolog.ParseLevel(name)
	case "warning":
		return zerolog.WarnLevel, nil
	}
	return 0, fmt.Errorf("%q is not one of debug, info, warn and error", text)
}

func parseFormat(text string) (logging.Format, error) {
	switch format := logging.Format(strings.ToLower(text)); format {
	case logging.Auto, logging.JSON, logging.Console:
		return format, nil
	}
	return "", fmt.Errorf("%q is not one of auto, json and console", text)
}

func parseIP(text string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IPv4 or IPv6 address", text)
	}
	return ip.Unmap(), nil
}

func parseNodeIP(text string) (netip.Addr, error) {
	ip, err := parseIP(text)
	if err == nil && (ip.IsUnspecified() || ip.IsMulticast()) {
		err = fmt.Errorf("others cannot reach this node at %s; a wildcard belongs in bind-address", text)
	}
	return ip, err
}

var hostPattern = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]*[a-z0-9_])?\.)*[a-z0-9_-]*[a-z_][a-z0-9_-]*$`)

// parseHost returns the one spelling of an address or DNS name.
func parseHost(text string) (string, error) {
	if _, err := parseIP(text); err == nil {
		ip, err := parseNodeIP(text)
		return ip.String(), err
	}
	host := strings.TrimSuffix(strings.ToLower(text), ".")
	if len(host) > 253 || !hostPattern.MatchString(host) {
		return "", fmt.Errorf("%q is neither an IP address nor a DNS name", text)
	}
	return host, nil
}

func parseSAN(text string) (string, error) {
	if domain, wildcard := strings.CutPrefix(text, "*."); wildcard {
		host, err := parseHost(domain)
		return "*." + host, err
	}
	return parseHost(text)
}

// parseServer accepts a URL, host:port or a host.
func parseServer(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errors.New("a server's URL takes no user or password; the token has its own setting")
	}
	address := text
	if scheme, rest, found := strings.Cut(text, "://"); found {
		if address = rest; !strings.EqualFold(scheme, "https") {
			return "", fmt.Errorf("%q must begin with https://", text)
		}
	}
	address = strings.TrimRight(address, "/")
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		host, portText = address, strconv.Itoa(DefaultPort)
	}
	host, hostErr := parseHost(host)
	port, portErr := parsePort(portText)
	if hostErr != nil || portErr != nil {
		return "", fmt.Errorf("%q is not a server such as https://host:%d", text, DefaultPort)
	}
	return cluster.URL(host, port), nil
}
