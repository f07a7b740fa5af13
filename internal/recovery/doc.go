// Package recovery owns `snapshot restore` and `force-quorum`. Both build a new cluster
// whose only member is this node, and put it in the place of the node's old cluster.
// They differ in where the data comes from: a snapshot, or this node's own files.
//
// It guarantees that:
//
//   - A refusal changes nothing, and a crash leaves either the old cluster or the new.
//   - The old data is never deleted. It moves to set-aside/.
//   - Another member gives up its data only within the loss that the operator was shown.
//   - No recovery goes ahead beside members that are known to be alive and cannot be
//     told of it, since clients would then write to two clusters.
//
// # A restore
//
// The command makes two calls, and asks the operator between them.
//
// [Runner.Plan] (plan.go) writes only into a new folder under recovery/, the [Staging]:
//
//  1. receiveSnapshot copies the snapshot there and verifies it.
//  2. chooseTrust settles which CAs the new cluster gets: those of the snapshot's side
//     file, or else the node's present ones, or else new ones.
//  3. observe asks every known node what it has, and returns a [Situation].
//  4. [PlanRestore] decides from that which cluster is replaced and which writes are
//     lost, or refuses. The plan waits an hour for the operator's yes.
//
// [Runner.Carry] (carry.go) runs after the yes:
//
//  5. recheck repeats steps 3 and 4, because the operator may have taken long. It stops
//     if the node's cluster is another one now, or has got its quorum back. From here on
//     [Runner.Status] tells other nodes that a recovery runs, and they refuse theirs.
//  6. build makes the new cluster's files in the staging folder, at a revision above
//     all that the old one has served ([FirstRevision]). The old etcd is still running.
//  7. commit hands the folder to the join loop ([JoinLoop]), which alone may stop etcd,
//     write state.json and move etcd/.
//
// The join loop (commitRecovery in joinflow/decide_restoring.go) stops etcd and writes
// state.json once, with the new cluster's ID and the name of the staging folder. That
// write is the point of no return. Before it, any failure discards the folder and the node
// is a member of the old cluster. After it, the node is the new cluster's member, and a
// restart does whatever is left of these steps:
//
//  8. The old etcd/ moves to set-aside/, and so do the old CAs if they change.
//  9. [Staging.Install] moves the new files in, and etcd starts on them.
//
// The other members learn of the [cluster.Replacement] from this node's pings. Each stops
// its etcd. It sets its data aside and joins if it has no write beyond the accepted loss,
// and otherwise keeps its data and reports Superseded. That is their join loops' work.
//
// # A forced quorum
//
// It has no steps 1 and 2, and [PlanForce] decides in step 4. Between steps 5 and 6,
// the join loop holds etcd stopped, and replayOwnLog applies this node's whole log to a
// copy of its database. That includes the entries that this node does not know to be
// committed, because the lost leader may have acknowledged them. The hold is not written
// to disk, so after a failure or a crash the old etcd simply starts again.
//
// # While the daemon is down
//
// The command then runs a Runner and a join loop of its own (see daemon.RunOffline). The
// steps are the same, but etcd is first started by the daemon's next start.
package recovery
