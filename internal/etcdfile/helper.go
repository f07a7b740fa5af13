// Package etcdfile reads and rewrites etcd's files while no server has them open:
// it checks a snapshot, examines a member's data, reads and replays a log, and
// builds a new cluster's directory. It never changes a member's own directory.
//
// An error speaks against the files only if IsDamage says so. Any other means
// that the job could not be done, for lack of memory, room or permission perhaps.
//
// Each job runs in a helper process. etcd's storage code maps whole databases
// into memory and meets damage with panics, and the supervisor must stay small
// and outlive those.
package etcdfile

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
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Command is the hidden first argument that makes the binary a helper.
const Command = "etcd-files"

// jobTimeout is ample for the largest database that etcd supports.
const jobTimeout = 30 * time.Minute

// job has one field set.
type job struct {
	Check   string      `json:"check,omitempty"`
	Examine datadir.Dir `json:"examine,omitempty"`
	End     *endJob     `json:"end,omitempty"`
	Replay  *replayJob  `json:"replay,omitempty"`
	Build   *Seed       `json:"build,omitempty"`
}

// tasks counts the fields that are set.
func (j job) tasks() (count int) {
	for _, set := range []bool{j.Check != "", j.Examine != "", j.End != nil, j.Replay != nil, j.Build != nil} {
		if set {
			count++
		}
	}
	return count
}

type outcome[T any] struct {
	// Done is the only sign of success, so that a reply which says nothing is none.
	Done    bool             `json:"done,omitempty"`
	Value   T                `json:"value"`
	Problem *problem.Problem `json:"problem,omitempty"`
	Error   string           `json:"error,omitempty"`
	// Damage means that Error is a finding about the files.
	Damage bool `json:"damage,omitempty"`
}

// Main is the whole life of a helper. It ends when its standard input does.
func Main() (exitCode int) {
	var j job
	decoder := json.NewDecoder(os.Stdin)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&j); err != nil {
		fmt.Fprintln(os.Stderr, "this command is started by other commands, not by hand:", err)
		return 2
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	switch {
	case j.tasks() != 1:
		return reply(struct{}{}, errors.New("a job must have exactly one task"))
	case j.Examine != "":
		return reply(struct{}{}, examine(j.Examine))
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
	out := outcome[T]{Done: err == nil, Value: value}
	if err != nil {
		out.Problem, _ = errors.AsType[*problem.Problem](err)
		out.Error = err.Error()
		out.Damage = IsDamage(err)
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
		return none, cmp.Or(ctx.Err(), j.explainEnd(datadir.Readable(stderr.String()), err))
	}
	switch {
	case out.Problem != nil:
		out.Problem.Message = datadir.Readable(out.Problem.Message)
		out.Problem.Cause = datadir.Readable(out.Problem.Cause)
		out.Problem.Hint = datadir.Readable(out.Problem.Hint)
		return none, out.Problem
	case out.Damage:
		return none, Damage("%s", datadir.Readable(out.Error))
	case !out.Done:
		text := cmp.Or(out.Error, "the helper process gave no result")
		return none, orDiskFull(errors.New(datadir.Readable(text)))
	}
	return out.Value, nil
}

// errHelperEnded marks a job that ended with neither a result nor a finding.
var errHelperEnded = errors.New("the helper process ended before it was done")

// crashLine is how Go begins its report of a panic, of a read outside a mapped file,
// and of a recursion without end. Its reports of a signal or of a lack of memory
// begin otherwise.
var crashLine = regexp.MustCompile(`(?m)^(panic: .*|unexpected fault address .*|fatal error: stack overflow)$`)

// explainEnd judges a helper that ended without a reply, by its standard error.
//
// bbolt meets a bad page with a crash. That is a finding only if the job did nothing
// but read, and if the crash was in the code that decodes the files.
func (j job) explainEnd(stderr string, waitErr error) error {
	onlyReads := j.Replay == nil && j.Build == nil
	inDecoder := strings.Contains(stderr, "go.etcd.io/bbolt.") || strings.Contains(stderr, "/storage/wal.")
	crash := crashLine.FindString(stderr)
	if onlyReads && inDecoder && crash != "" && !strings.Contains(crash, syscall.ENOMEM.Error()) {
		return Damage("etcd's storage code cannot make sense of the data: %s", crash)
	}
	firstLine, _, _ := strings.Cut(stderr, "\n")
	return orDiskFull(fmt.Errorf("%w: %s", errHelperEnded, cmp.Or(firstLine, fmt.Sprint(waitErr))))
}

// orDiskFull names a full disk, of which only the text has come from the helper.
func orDiskFull(err error) error {
	text := err.Error()
	if strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error()) {
		return problem.OfFullDisk(text)
	}
	return err
}
