// Package child is the process that runs etcd's server, and the only place that does. etcd answers disk and log faults
// with panics and fatal exits, and the supervisor must outlive those to report them.
//
// The child has four channels to its parent, package etcdproc:
//
//   - Standard input carries the Spec and then stays open. Its end means that the parent is gone, and the child exits.
//   - Standard output carries a Report for each change, and at least one a second whatever the disk is doing. Silence
//     means a hang. So may a report that etcd is stalled, which the parent judges.
//   - Standard error carries etcd's log, as JSON lines, and Go's panics.
//   - A private unix socket takes calls, as HTTP and JSON. etcd's client port would not do: it answers little without
//     quorum, and on learners.
//
// It guarantees that the member list changes only at the parent's call, only on the leader, and only if the list is
// still the one on which the change was judged safe. Clients' own membership calls are refused.
//
// Start reading at run.go. Everything that depends on etcd's internals or quirks is listed in workarounds.go.
package child
