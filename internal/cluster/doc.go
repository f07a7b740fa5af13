// Package cluster holds the plain values that every other package speaks in:
// identities, member lists, problems and the messages between supervisors. It
// does no I/O and reads no clock.
//
// The JSON names are stored in state.json and in etcd, or cross the wire
// between releases. Fields may be added; none may be renamed.
package cluster
