// Package joinflow answers one question, over and over: what must this node do
// to be a voter?
//
// Each step observes, decides, records and acts, in that order. [Decide] is a
// pure function of the stored [Record] and one [Observation]. Whatever it wants
// remembered is on disk before its action begins, and every action is safe to
// repeat, so a restart and a retry take the same path.
//
// This package alone writes state.json, starts or stops etcd, and moves etcd's
// directory. It guarantees that:
//
//   - Data is set aside only after a quorum of the node's own cluster has said
//     that the node's member ID is not listed, or on an operator's word: --force,
//     or a recovery whose accepted loss covers all of that data.
//   - A node that has ever learnt of a cluster never founds one.
//   - A member ID is never run without the log that it has written.
//   - A member restarts from its own disk without a write or another node.
package joinflow
