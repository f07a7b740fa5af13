package config

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
)

// Each parse function turns the text of one value into its type. An error quotes the
// text, unless that may hold a password, and says what would be right.

func parseText(text string) (string, error) { return text, nil }

func parseName(text string) (string, error) { return text, cluster.CheckName(text) }

func parseDir(text string) (datadir.Dir, error) {
	absolute, err := filepath.Abs(text)
	return datadir.Dir(absolute), err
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

func durationAtLeast(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, err := time.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("%q is not a duration such as 30s, 10m or 24h", text)
		}
		if duration < least {
			return 0, fmt.Errorf("%s is less than the minimum of %s", text, least)
		}
		return duration, nil
	}
}

func numberAtLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least {
			return 0, fmt.Errorf("%q is not a number from %d up", text, least)
		}
		return number, nil
	}
}

func parseSnapshotRetention(text string) (int, error) { return numberAtLeast(1)(text) }

func parseLogLevel(text string) (zerolog.Level, error) {
	name := strings.ToLower(text)
	switch name {
	case "trace", "debug", "info", "warn", "error":
		return zerolog.ParseLevel(name)
	case "warning":
		return zerolog.WarnLevel, nil
	}
	return 0, fmt.Errorf("%q is not one of debug, info, warn and error", text)
}

func parseLogFormat(text string) (logging.Format, error) {
	format := logging.Format(strings.ToLower(text))
	switch format {
	case logging.Auto, logging.JSON, logging.Console:
		return format, nil
	}
	return "", fmt.Errorf("%q is not one of auto, json and console", text)
}
