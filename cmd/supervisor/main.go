// Command supervisor runs an etcd member, joins it to a cluster, and says why
// when it cannot. This package holds commands, output and exit codes only.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const (
	exitFailed   = 1
	exitUsage    = 2
	exitSettings = 78
)

// errReported fails a command that has already printed why.
var errReported = errors.New("failed")

// usageError is a wrong command line.
type usageError struct{ error }

func main() {
	if len(os.Args) == 2 && os.Args[1] == child.Command {
		os.Exit(child.Main())
	}
	if len(os.Args) == 2 && os.Args[1] == etcdfile.Command {
		os.Exit(etcdfile.Main())
	}
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), endingSignals()...)
	defer stop()
	app := new(app)
	cmd, err := app.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, misused := errors.AsType[usageError](err)
	_, misconfigured := errors.AsType[*config.Error](err)
	switch {
	case errors.Is(err, errReported):
		return exitFailed
	case misused || !app.running:
		app.explain(problem.New(problem.BadRequest, "%v", err).Hintf("see `%s --help`", cmd.CommandPath()))
		return exitUsage
	case misconfigured:
		app.explain(err)
		return exitSettings
	}
	app.explain(err)
	return exitFailed
}

// endingSignals are those that end a command in order. Asking for SIGHUP would
// undo nohup, which starts a process with that signal ignored.
func endingSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// advise adds the next step to an error that has none.
func advise(err error) error {
	p := problem.New(problem.BadRequest, "%v", err)
	switch _, explained := errors.AsType[*problem.Problem](err); {
	case explained:
		return err
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		return p.Hintf("run this command with sudo, or as the daemon's user")
	case errors.Is(err, apiclient.ErrNotRunning):
		p.Reason = problem.ServerUnreachable
		return p.Hintf("start it with `systemctl start etcd-supervisor`, or give its --data-dir")
	case errors.Is(err, datadir.ErrLocked):
		return p.Hintf("`supervisor status` talks to it; a second node needs its own data-dir and ports")
	}
	return p
}

// explain prints the error that ends a command. A daemon must end even if nobody
// reads that, or it would never be restarted.
func (a *app) explain(err error) {
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		a.printFailure(err)
	}()
	var timeUp <-chan time.Time
	if a.isDaemon {
		timeUp = time.After(logging.ExitWait)
	}
	select {
	case <-printed:
	case <-timeUp:
	}
}

func (a *app) printFailure(err error) {
	failure := httpapi.AsFailure(advise(err))
	faults, _ := errors.AsType[config.Faults](err)
	if len(faults) > 1 {
		failure.Problems = nil
		for _, fault := range faults {
			failure.Problems = append(failure.Problems, *problem.New(problem.BadRequest, "%v", fault))
		}
	}
	if a.json() {
		_ = printJSON(failure)
	}
	if len(faults) <= 1 {
		printError(failure.Message, failure.Problems)
		return
	}
	for _, fault := range faults {
		printError(fault.Error(), nil)
	}
}

func printError(message string, problems []problem.Problem) {
	var text strings.Builder
	fmt.Fprintln(&text, "supervisor:", printable(message))
	if len(problems) > 0 {
		printDetails(&text, problems[0])
	}
	logging.PrintError(os.Stderr, text.String())
}

func (a *app) root() *cobra.Command {
	root := group("supervisor", "Run an etcd member that joins, heals and explains itself",
		a.server(), a.dev(), a.status(), a.wait(), a.member(), a.leave(), a.rejoin(), a.token(), a.cert(),
		a.snapshot(), a.forceQuorum(), a.compact(), a.defrag(), a.env(), a.config(), a.version())
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, buildVersion()
	config.AddLocationFlags(root.PersistentFlags())
	root.PersistentFlags().VarP(&a.output, "output", "o", "`format` of the result: text or json")
	root.PersistentFlags().BoolVarP(&a.yes, "yes", "y", false, "answer yes to any question")
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) { a.running, a.flags = true, cmd.Flags() }
	return root
}

// group is a command that only holds others. Alone, or with an unknown one, it is
// wrong usage.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(os.Stderr)
				_ = cmd.Help()
				return usageError{errors.New("a command is needed")}
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usageError{fmt.Errorf("unknown command %q; the nearest is %q", args[0], near[0])}
			}
			return usageError{fmt.Errorf("unknown command %q", args[0])}
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}
