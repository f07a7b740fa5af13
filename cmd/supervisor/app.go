package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// app is what all commands share.
type app struct {
	output outputFormat
	yes    bool
	flags  *pflag.FlagSet
	// running means that the command line was understood.
	running bool
	// isDaemon means that the command is `server`, whose output may have no reader.
	isDaemon bool
	progress progress
}

type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("must be text or json")
	}
	*f = outputFormat(text)
	return nil
}

func (a *app) json() bool { return a.output == "json" }

func (a *app) dataDir() (datadir.Dir, error) {
	return config.LoadDataDir(a.flags, os.Environ(), child.ArgRules{})
}

// settings reads all of them, for a command that may have to do without the daemon.
func (a *app) settings() (*config.Settings, error) {
	if _, err := a.dataDir(); err != nil {
		return nil, err
	}
	settings, err := config.Load(a.flags, os.Environ(), child.ArgRules{})
	if err == nil && config.Given(a.flags, "token-file") {
		err = settings.TokenFault
	}
	return settings, err
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// show prints value as JSON, or text.
func show[T any](a *app, value T, text string) error {
	if a.json() {
		return printJSON(value)
	}
	_, err := fmt.Println(text)
	return err
}

// act asks the question, if there is one, and has the daemon do something.
func (a *app) act(ctx context.Context, question string, do func(*apiclient.Client) (api.Result, error)) (api.Result, error) {
	dir, err := a.dataDir()
	if err == nil && question != "" {
		err = a.confirm(ctx, question)
	}
	if err != nil {
		return api.Result{}, err
	}
	result, err := do(apiclient.New(dir))
	return result, mayTakeEffect(ctx, err)
}

// mayTakeEffect explains an order that went out and was never answered. The daemon
// may have recorded it, and the operator must not take the failure for a refusal.
func mayTakeEffect(ctx context.Context, err error) error {
	_, answered := errors.AsType[*api.Failure](err)
	unsent := errors.Is(err, apiclient.ErrNotRunning) || errors.Is(err, fs.ErrPermission)
	if err == nil || answered || unsent {
		return err
	}
	trouble := problem.New(problem.CommandPending, "the command was interrupted, and may still take effect")
	if ctx.Err() == nil {
		trouble = problem.New(problem.CommandPending, "the daemon did not answer, and the command may still take effect").
			Because(err.Error())
	}
	return trouble.Hintf("`supervisor status` shows whether it did")
}

func (a *app) confirm(ctx context.Context, question string) error {
	if a.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usageError{fmt.Errorf("%s There is no terminal to ask on; add --yes", question)}
	}
	fmt.Fprint(os.Stderr, question+" [y/N] ")
	reply := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		reply <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-reply:
		if line == "y" || line == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
