// Package dbfile reads and rewrites etcd's files while no server has them open:
// it checks a snapshot, reads and replays a log, and builds a new cluster's
// directory. It never changes a member's own directory.
//
// Each job runs in a helper process. etcd's storage code maps whole databases
// into memory and meets damage with panics, and the supervisor must stay small
// and outlive those.
package dbfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Command is the hidden first argument that makes the binary a helper.
const Command = "etcd-files"

// jobTimeout is ample for the largest database that etcd supports.
const jobTimeout = 30 * time.Minute

// job has one field set.
type job struct {
	Check  string     `json:"check,omitempty"`
	End    *endJob    `json:"end,omitempty"`
	Replay *replayJob `json:"replay,omitempty"`
	Build  *Seed      `json:"build,omitempty"`
}

type outcome[T any] struct {
	Value   T                `json:"value"`
	Problem *cluster.Problem `json:"problem,omitempty"`
	Error   string           `json:"error,omitempty"`
}

// Main is the whole life of a helper. It ends when its standard input does.
func Main() (exitCode int) {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		fmt.Fprintln(os.Stderr, "this command is started by other commands, not by hand:", err)
		return 2
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	switch {
	case j.End != nil:
		return reply(j.End.run())
	case j.Replay != nil:
		return reply(j.Replay.run())
	case j.Build != nil:
		return reply(struct{}{}, j.Build.build())
	}
	return reply(check(j.Check))
}

func reply[T any](value T, err error) (exitCode int) {
	out := outcome[T]{Value: value}
	if out.Problem, _ = errors.AsType[*cluster.Problem](err); err != nil {
		out.Error = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(out) != nil {
		return 1
	}
	return 0
}

func run[T any](ctx context.Context, j job) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", Command)
	cmd.Args[0], cmd.Env, cmd.Stdout, cmd.Stderr = os.Args[0], []string{}, &stdout, &stderr
	datadir.PassTo(cmd)
	stdin, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return none, fmt.Errorf("start a helper process: %w", err)
	}
	_ = json.NewEncoder(stdin).Encode(j) // A helper that has died says so below.
	var out outcome[T]
	if err := cmd.Wait(); err != nil || json.Unmarshal(stdout.Bytes(), &out) != nil {
		first, _, _ := strings.Cut(datadir.Readable(stderr.String()), "\n")
		return none, cmp.Or(ctx.Err(), fmt.Errorf("etcd's storage code gave up: %s", cmp.Or(first, fmt.Sprint(err))))
	}
	switch {
	case out.Problem != nil:
		out.Problem.Message = datadir.Readable(out.Problem.Message)
		out.Problem.Cause = datadir.Readable(out.Problem.Cause)
		out.Problem.Hint = datadir.Readable(out.Problem.Hint)
		return none, out.Problem
	case out.Error != "":
		return none, errors.New(datadir.Readable(out.Error))
	}
	return out.Value, nil
}
