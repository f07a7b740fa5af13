// Package snapshot takes snapshots of etcd's database, keeps them in a folder and in S3, and
// verifies them. It only reads a member's data. Package recovery builds a cluster from a
// snapshot that this package has fetched and verified.
//
// A snapshot is etcd's database followed by its SHA-256, as `etcdctl snapshot save` writes it.
// Beside it lies its side file, which holds the cluster's CAs, encrypted under the token.
// With the two files and the token, a cluster can be restored on empty machines.
//
// # Guarantees
//
//   - A file gets a snapshot's name only when it is complete and verified, and its side file
//     is in place.
//   - Old snapshots are pruned only after this process has taken and verified a newer one, and
//     only while that one is still there. In S3, the newer one must have been uploaded.
//   - Only this node's scheduled snapshots of its current cluster are pruned.
//   - Saving replaces only an older snapshot or an empty file. A side file that may hold
//     other CAs is copied before it is replaced.
//   - No copy of the database takes the disk space that is reserved for etcd.
//   - Every transfer is streamed, so memory use does not grow with the database.
//   - A snapshot is called damaged only when a check has found damage in it.
//   - A folder or an S3 server that stops answering is reported, and does not block the daemon.
//
// # The schedule
//
// Every voter runs the loop in schedule.go. Once a second it observes, decides (decide.go) and
// acts (schedule_tasks.go). It has four tasks, and considers them in this order:
//
//	task            is due when
//	takeSnapshot    the schedule's next time has come, and etcd has quorum
//	pruneFolder     this process has taken a snapshot, and has not pruned the folder since
//	uploadNewest    a bucket is set, and is not known to have the newest snapshot
//	pruneBucket     as pruneFolder, once the newest snapshot is uploaded, unless s3-retention is 0
//
// A task that fails is tried again after a pause of its own, while the other tasks go on.
// decide_retention.go says which snapshots the two pruning tasks delete.
//
// The loop stores no state. It reads the time of the newest snapshot from the names in the
// folder, so after a restart it makes up for a missed snapshot and for an unfinished upload.
package snapshot
