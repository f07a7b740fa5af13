package child

import (
	"cmp"
	"strings"
	"time"

	"go.etcd.io/etcd/server/v3/storage"
)

// SharedSettings are the values of etcd's flags that must be the same on all
// members. Defaults are filled in, so two members agree exactly if their
// SharedSettings are equal. They hold no path and no secret.
type SharedSettings struct {
	// QuotaBackendBytes is zero if there is no quota. The member with the
	// smallest one stops the writes of all.
	QuotaBackendBytes int64
	// A member with a shorter election timeout than the leader expects keeps
	// taking the leader for dead.
	HeartbeatInterval time.Duration
	ElectionTimeout   time.Duration
	// With unequal limits, a request works or fails by the member that gets it.
	MaxRequestBytes uint64
	MaxTxnOps       uint64
	// AuthToken is "simple", "jwt" or "none", and JWTSignMethod is empty unless it
	// is "jwt". A member refuses tokens of any other kind than its own.
	AuthToken     string
	JWTSignMethod string
}

// Shared returns what the name=value pairs make of the settings that must agree.
// It fails only for pairs that CheckArgs refuses.
func Shared(args []string) (SharedSettings, error) {
	cfg, err := configFromArgs(args)
	if err != nil {
		return SharedSettings{}, err
	}
	tokenType, tokenOptions := splitAuthToken(cfg.AuthToken)
	shared := SharedSettings{
		QuotaBackendBytes: effectiveQuota(cfg.QuotaBackendBytes),
		HeartbeatInterval: milliseconds(cfg.TickMs),
		ElectionTimeout:   milliseconds(cfg.ElectionMs),
		MaxRequestBytes:   uint64(cfg.MaxRequestBytes),
		MaxTxnOps:         uint64(cfg.MaxTxnOps),
		AuthToken:         cmp.Or(tokenType, "none"),
	}
	if tokenType == "jwt" {
		shared.JWTSignMethod = tokenOptions["sign-method"]
	}
	return shared, nil
}

// effectiveQuota returns zero for no quota. In etcd's flag, zero stands for the
// default and a negative number for none.
func effectiveQuota(flag int64) int64 {
	return max(0, cmp.Or(flag, storage.DefaultQuotaBytes))
}

func milliseconds(count uint) time.Duration {
	return time.Duration(count) * time.Millisecond //nolint:gosec // etcd allows at most 50,000.
}

// splitAuthToken takes apart a value such as "jwt,sign-method=RS256,priv-key=FILE".
func splitAuthToken(value string) (tokenType string, options map[string]string) {
	parts := strings.Split(value, ",")
	options = map[string]string{}
	for _, option := range parts[1:] {
		name, text, _ := strings.Cut(option, "=")
		options[name] = text
	}
	return parts[0], options
}

// AllowedClientHosts returns the names of which a client's certificate must have
// one, if the name=value pairs set any.
func AllowedClientHosts(args []string) []string {
	cfg, err := configFromArgs(args)
	if err != nil {
		return nil
	}
	return cfg.ClientTLSInfo.AllowedHostnames
}
