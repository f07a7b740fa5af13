// Package snapshot takes snapshots, keeps them on disk and in S3, and builds the
// cluster that a restore or a forced quorum puts in place.
//
// It guarantees that:
//
//   - A file has a snapshot's name only once it is whole and verified, and
//     nothing is pruned before its successor is.
//   - Only this node's scheduled snapshots of its current cluster are pruned.
//   - No copy of the database takes the last of etcd's disk.
//   - Every transfer streams.
//
// It builds aside and never touches a member's data: the join loop swaps the
// result in.
package snapshot
