package config

import (
	"net/netip"
	"slices"
	"testing"
)

func TestNetworkFollowsTheSettings(t *testing.T) {
	stored := netip.MustParseAddr("127.0.0.3")
	for _, c := range []struct {
		file, wantURL string
		wantListen    []string
		wantElsewhere bool
	}{
		{"", "https://127.0.0.3:9345", []string{"127.0.0.3:9345"}, false},
		{"node-ip: 127.0.0.2", "https://127.0.0.2:9345", []string{"127.0.0.2:9345"}, true},
		{"bind-address: 127.0.0.3\nport: 1", "https://127.0.0.3:1", []string{"127.0.0.3:1"}, false},
		{"bind-address: 0.0.0.0", "https://127.0.0.3:9345", []string{"0.0.0.0:9345"}, false},
		{"advertise-address: a.example", "https://a.example:9345", []string{"127.0.0.3:9345"}, false},
	} {
		settings := mustLoad(t, nil, nil, "config.yaml", c.file)
		network, err := settings.Network(t.Context(), "a", stored)
		if err != nil {
			t.Fatal(err)
		}
		if network.SupervisorURL != c.wantURL || !slices.Equal(network.APIListen, c.wantListen) {
			t.Errorf("%q: the node is %s and listens on %v", c.file, network.SupervisorURL, network.APIListen)
		}
		if got := settings.Elsewhere(t.Context(), stored); got != c.wantElsewhere {
			t.Errorf("%q: Elsewhere is %t", c.file, got)
		}
		if slices.Contains(network.Hosts, "0.0.0.0") || !slices.Contains(network.Hosts, "a") {
			t.Errorf("%q: the certificates are for %v", c.file, network.Hosts)
		}
	}
}
