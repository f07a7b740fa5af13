package cluster

import "fmt"

// Trust is a cluster's CAs, their private keys and the token's secret, encoded. Only
// package tlsutil looks inside.
type Trust []byte

// Format implements [fmt.Formatter], so that no verb can print the keys.
func (Trust) Format(state fmt.State, _ rune) { _, _ = fmt.Fprint(state, "[redacted]") }
