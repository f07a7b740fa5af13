//go:build !soak

package e2e

// everyPoint is whether the crash sweep leaves out no point.
const everyPoint = false
