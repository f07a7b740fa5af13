// Package sim runs the real joinflow and membership runners, step by step on one
// goroutine, against a model of etcd, of disks and of the network.
//
// A schedule is drawn from a seed: crashes inside any disk write or call, lost,
// late and repeated requests, partitions, full, wiped, damaged, rolled-back,
// moved and copied disks, and operators' commands. Every fifth is a
// disaster instead, with forced quorums and restores. The safety rules are checked
// where they could break. Then all faults are healed, and the cluster must
// converge. A failure prints its seed and its story:
//
//	go test ./internal/sim -run Schedules -seed 1234
//
// The stories in testdata are the same model, driven by a script.
package sim
