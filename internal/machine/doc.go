// Package machine notices when the machine changes under a running node: another disk is
// at the data directory's path, or the node's address is gone. It says when the node must be
// stopped and built again, and on which data it may then start. It changes nothing itself.
//
// No write depends on how soon another data directory is noticed. All writes go through the
// node's lock, to the directory that the node started on.
package machine
