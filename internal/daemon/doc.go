// Package daemon constructs the supervisor, starts it and stops it. It connects the loops to
// the services and to each other, and decides nothing about the cluster itself.
//
// A process (process.go) runs one node at a time. A node is the supervisor on one data
// directory at one address: node.go builds it, and run.go starts and stops its loops. Each
// part is wired in a file of its name, with the adapters that the part needs.
//
// Everything that can be wrong with the settings or the machine is found before anything is
// written. After that, only a signal ends the process. If the data directory or the address
// changes, the node is stopped and built again, and while none can be built, a standby
// (standby.go) answers the API with the reason.
//
// [RunOffline] builds a node for a command that must work while the daemon is down.
package daemon
