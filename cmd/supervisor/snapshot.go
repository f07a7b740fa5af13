package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *app) snapshot() *cobra.Command {
	return group("snapshot", "Save, list, verify and restore snapshots", a.snapshotSave(), a.snapshotList(), a.snapshotVerify(), a.snapshotRestore())
}

func (a *app) snapshotSave() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "save",
		Short: "Take a snapshot that is never pruned",
		Long: `Take a snapshot that is never pruned, into snapshot-dir and S3 or into --out.
Beside it goes FILE` + snapshot.KeysSuffix + `, the cluster's CAs encrypted under the token.
--out replaces an empty file or an older snapshot, and nothing else.`,
		Example: "  supervisor snapshot save\n  supervisor snapshot save --out before-upgrade.db",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("out") && out == "" {
				return usageError{errors.New("--out is empty")}
			}
			saved, err := a.save(cmd.Context(), out)
			if a.progress.clear(); err != nil {
				return err
			}
			return show(a, saved, fmt.Sprintf("%s (%s)", saved.Message, contents(saved.Verified)))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "`file` or s3://BUCKET/KEY to save to")
	return cmd
}

func (a *app) save(ctx context.Context, out string) (none snapshot.Saved, _ error) {
	dir, authority, err := a.authority()
	if err != nil {
		return none, err
	}
	client := apiclient.New(dir)
	if out == "" || strings.HasPrefix(out, snapshot.S3Scheme) {
		return client.Save(ctx, out, a.progress.report)
	}
	if out, err = filepath.Abs(out); err != nil {
		return none, err
	}
	open := func(ctx context.Context) (snapshot.Live, error) {
		live, err := client.Stream(ctx, out)
		if err != nil {
			return snapshot.Live{}, err
		}
		// The daemon is asked first, so that its audit line names who ran the command.
		if err := dir.BecomeOwnerFor(out); err != nil {
			_ = live.Close()
			return snapshot.Live{}, err
		}
		return live, nil
	}
	return snapshot.Export{Dir: dir, File: out, Authority: authority, Open: open, Report: a.progress.report}.Save(ctx)
}

func contents(v snapshot.Verified) string {
	return fmt.Sprintf("%d keys at revision %d, %s", v.Keys, v.Revision, health.Size(v.Size))
}

func (a *app) snapshotList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the snapshots in snapshot-dir and in S3, oldest first",
		Example: "  supervisor snapshot list\n  supervisor snapshot list --s3-bucket backups --s3-folder etcd",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := a.settings()
			if err != nil {
				return err
			}
			listing, err := viaDaemon(a, func() (snapshot.Listing, error) { return apiclient.New(settings.DataDir).Snapshots(cmd.Context()) },
				func() (snapshot.Listing, error) { return (&snapshot.Scheduler{Settings: settings}).List(cmd.Context()) })
			if err != nil {
				return err
			}
			if a.json() {
				err = printJSON(listing)
			} else {
				rows := [][]string{{"TAKEN", "KIND", "NODE", "SIZE", "LOCATION"}}
				for _, e := range listing.Snapshots {
					rows = append(rows, []string{e.CreatedAt.Local().Format(time.DateTime), string(e.Kind), e.Node, health.Size(e.Size), e.Location})
				}
				printTable(rows)
			}
			if listing.Problem != nil {
				printError(listing.Problem.Message, []problem.Problem{*listing.Problem})
				return errReported
			}
			return err
		},
	}
	config.AddCommandFlags(cmd.Flags(), "snapshot-dir", "s3-")
	return cmd
}

// viaDaemon prefers the daemon, which has the S3 credentials that an operator's
// shell lacks. Flags that say where to look are meant for this process.
func viaDaemon[T any](a *app, daemon, direct func() (T, error)) (T, error) {
	if !config.Given(a.flags, "snapshot-dir", "s3-") {
		if result, err := daemon(); !errors.Is(err, apiclient.ErrNotRunning) {
			return result, err
		}
	}
	return direct()
}

// reading is how verify and restore take a snapshot.
type reading struct{ raw, withoutKeys bool }

func (r *reading) addFlags(cmd *cobra.Command, more ...string) {
	cmd.Flags().BoolVar(&r.raw, "skip-hash-check", false, "accept a copy of a member's member/snap/db, which has no checksum")
	cmd.Flags().BoolVar(&r.withoutKeys, "without-keys", false, "ignore the side file with the CAs")
	config.AddCommandFlags(cmd.Flags(), append(more, "token", "s3-")...)
}

func (a *app) open(ctx context.Context, r reading, location string) (settings *config.Settings, source snapshot.Source, err error) {
	if location == "" {
		return nil, source, usageError{errors.New("the snapshot's path is empty")}
	}
	if settings, err = a.settings(); err != nil {
		return nil, source, err
	}
	// A member goes by its own token, unless this very command names another.
	if authority, err := tlsutil.LoadAuthority(settings.DataDir); err == nil && !settings.TokenOverridden {
		settings.Token = authority.Token()
	}
	if strings.HasPrefix(location, snapshot.S3Scheme) {
		source, err = viaDaemon(a, func() (snapshot.Source, error) {
			return apiclient.New(settings.DataDir).Object(ctx, location, !r.withoutKeys)
		},
			func() (snapshot.Source, error) {
				return snapshot.OpenS3(ctx, settings.Snapshots.S3, location, !r.withoutKeys)
			})
	} else {
		source, err = snapshot.OpenFile(location, !r.withoutKeys)
	}
	source.Raw = r.raw
	if r.withoutKeys {
		source.Keys = nil // An older daemon sends them anyway.
	}
	return settings, source, err
}

func (a *app) snapshotVerify() *cobra.Command {
	var r reading
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check a snapshot's checksum, its database and its side file",
		Example: "  supervisor snapshot verify before-upgrade.db\n  supervisor snapshot verify s3://backups/etcd/NAME.db",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, source, err := a.open(cmd.Context(), r, args[0])
			if err != nil {
				return err
			}
			defer func() { _ = source.Close() }()
			token := settings.Token
			side := "it has no side file, so bare machines would get new CAs"
			if r.withoutKeys || source.Keys != nil && !token.IsSet() {
				source.Keys, side = nil, "its side file was not opened, which takes the token"
			} else if source.Keys != nil {
				side = "the token opens its side file"
			}
			scratch, err := os.MkdirTemp("", "etcd-supervisor-verify-")
			if err != nil {
				return err
			}
			defer func() { _ = os.RemoveAll(scratch) }()
			v, err := snapshot.Verify(cmd.Context(), settings.DataDir, scratch, source, token, a.progress.report)
			if a.progress.clear(); err != nil {
				return err
			}
			return show(a, v, fmt.Sprintf("%s is sound (%s); %s", args[0], contents(v), side))
		},
	}
	r.addFlags(cmd)
	return cmd
}
