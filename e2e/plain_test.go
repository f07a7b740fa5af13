//go:build !system

package e2e

import "testing"

func run(m *testing.M) int { return m.Run() }
