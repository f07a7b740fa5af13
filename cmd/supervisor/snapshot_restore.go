package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
)

func (a *app) snapshotRestore() *cobra.Command {
	var r reading
	var ifEmpty, dropLeases bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace this node's cluster with a new one that has the snapshot's data",
		Long: `Replace this node's cluster with a new one that has the snapshot's data. Run it
on one node only; the other members follow by themselves. Each run rolls the
cluster back again, so a script that may run twice needs --if-empty.

It works on a running cluster, on one without quorum, and on an empty data
directory before the first start. FILE may be s3://BUCKET/KEY, may be packed with
gzip, zstd or zip, and may come from plain etcd, kubeadm or k3s. The old data is
kept under set-aside/.`,
		Example: `  supervisor snapshot restore before-upgrade.db
  supervisor snapshot restore s3://backups/etcd/NAME.db --token-file token --if-empty`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// The daemon makes sure of this too. But by a script's second run the
			// snapshot may be gone.
			if plan := a.ownCluster(); ifEmpty && plan.Existing != "" {
				result := plan.Unneeded()
				return show(a, result, result.Message)
			}
			settings, source, err := a.open(cmd.Context(), r, args[0])
			if err != nil {
				return err
			}
			defer func() { _ = source.Close() }()
			source.IfEmpty, source.DropLeases = ifEmpty, dropLeases
			return a.recoverFrom(cmd.Context(), settings, &source, "Restore "+args[0]+"?")
		},
	}
	r.addFlags(cmd)
	cmd.Flags().BoolVar(&ifEmpty, "if-empty", false, "do nothing if this node or its servers have a cluster; this needs no --yes")
	cmd.Flags().BoolVar(&dropLeases, "drop-leases", false, "leave out all leases and their keys, such as old locks")
	return cmd
}

// ownCluster names the cluster that this node's state.json records, if any.
func (a *app) ownCluster() (plan api.RecoveryPlan) {
	dir, err := a.dataDir()
	if err != nil {
		return plan
	}
	if record, err := daemon.ReadStateFile(dir); err == nil && record.ClusterID != 0 {
		plan.Existing = "this node has cluster " + record.ClusterID.String()
	}
	return plan
}
