// Package etcdproc is the supervisor's side of etcd. It starts, watches, calls and stops the child process in which
// etcd runs (see package child). Package etcdfile reads etcd's files.
//
// It guarantees that:
//
//   - At most one child runs at a time, and no child outlives the supervisor.
//   - It never restarts a child. It reports how the last one ended and when the next may start, and package joinflow
//     decides.
//   - It does only two things unasked: it kills a child that has hung, and it has the files of one that keeps
//     crashing examined.
//   - A crash alone never counts as damaged data. That takes a finding in the files.
//
// What depends on a quirk of etcd is in workarounds*.go, and is listed in child/workarounds.go.
package etcdproc
