package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// recoverFrom restores the source or, if that is nil, forces a quorum: through the
// daemon or, if none runs, in its place.
func (a *app) recoverFrom(ctx context.Context, settings *config.Settings, source *snapshot.Source, question string) error {
	client := apiclient.New(settings.DataDir)
	var result api.Recovered
	carry := func() (err error) {
		result, err = a.planAndCarry(ctx, client, source, settings.Token, question)
		return err
	}
	err := client.Ping(ctx)
	if errors.Is(err, apiclient.ErrNotRunning) {
		log := logging.New(os.Stderr, zerolog.WarnLevel, settings.LogFormat)
		defer log.Flush()
		listen := source != nil && source.IfEmpty
		if err := daemon.RunOffline(ctx, settings, buildVersion(), log.Logger, listen, carry); err != nil {
			return err
		}
		if result.Changed {
			result.Message += "; start its service, and then that of the other nodes"
		}
		return show(a, result, result.Message)
	}
	if err != nil {
		return err
	}
	if err := carry(); err != nil {
		return err
	}
	if !result.Changed {
		return show(a, result, result.Message)
	}
	a.progress.report(api.Progress{Doing: "starting etcd"})
	_, err = a.await(ctx, goal{timeout: 5 * time.Minute, quietFor: 5 * time.Second})
	if a.progress.clear(); err != nil {
		return afterChange(result.Message+", but does not serve it yet", err)
	}
	result.Message = strings.Replace(result.Message, "holds", "serves", 1)
	if result.Replaces != 0 {
		result.Message += "; `supervisor status` shows the others joining"
	} else {
		result.Message += "; nodes without data join it if their settings name this one"
	}
	return show(a, result, result.Message)
}

// planAndCarry shows the daemon's plan, and has it carried out if it is accepted.
func (a *app) planAndCarry(ctx context.Context, client *apiclient.Client, source *snapshot.Source, token tlsutil.Token,
	question string,
) (api.Recovered, error) {
	plan, err := client.Plan(ctx, source, token, a.progress.report)
	a.progress.clear()
	if ctx.Err() != nil {
		return api.Recovered{}, errors.New("interrupted; nothing was changed")
	}
	if err != nil {
		return api.Recovered{}, err
	}
	if plan.Existing != "" {
		client.Withdraw(ctx, plan)
		return plan.Unneeded(), nil
	}
	if err := a.accept(ctx, plan, source, question); err != nil {
		client.Withdraw(context.WithoutCancel(ctx), plan)
		return api.Recovered{}, err
	}
	result, err := client.Carry(ctx, plan, a.progress.report)
	a.progress.clear()
	return result, mayTakeEffect(ctx, err)
}

func (a *app) accept(ctx context.Context, plan api.RecoveryPlan, source *snapshot.Source, question string) error {
	if source != nil && (source.IfEmpty != plan.IfEmpty || source.DropLeases != plan.DropLeases) {
		return problem.New(problem.VersionSkew, "the running daemon is too old for --if-empty and --drop-leases").
			Hintf("restart its service, so that it runs this release")
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(os.Stderr, printable(note))
	}
	if plan.IfEmpty { // No cluster was found, so none is replaced.
		return nil
	}
	return a.confirm(ctx, question)
}
