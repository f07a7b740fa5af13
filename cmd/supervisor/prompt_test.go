package main

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

func TestOnlyYesIsAYes(t *testing.T) {
	for typed, isYes := range map[string]bool{
		"y\n": true, " YES \r\n": true, "\n": false, "n\n": false, "yes please\n": false, "": false,
	} {
		s := newSession(t)
		s.answer(api.PathLeave, api.Result{Changed: true, Message: "left"})
		s.typed = strings.NewReader(typed)
		got := s.run("leave")
		if isYes {
			got.want(exitDone, "Take this node out of its cluster? [y/N] ", "left")
		} else {
			got.want(exitFailed, "nothing was changed")
		}
		if s.called("POST /v1/leave?purge=false") != isYes {
			t.Errorf("after %q, the daemon got %v", typed, s.calls)
		}
	}
}

func TestCtrlCAtAQuestionIsANo(t *testing.T) {
	s := newSession(t)
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	s.typed = silent
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	s.runUntil(interrupted, "leave").want(exitFailed, "nothing was changed")
}

func TestADangerousCommandNeedsATerminalOrYes(t *testing.T) {
	for line, request := range map[string]string{
		"leave --purge":           "POST /v1/leave?purge=true",
		"member remove c --force": "DELETE /v1/members/c?force=true",
		"rejoin --force":          "POST /v1/rejoin?force=true",
		"compact":                 "POST /v1/compact",
	} {
		s := newSession(t)
		s.answer("/", noQuorum())
		s.run(strings.Fields(line)...).want(exitUsage, "add --yes")
		if s.called(request) {
			t.Errorf("`%s` did not wait for a yes", line)
		}
		s.run(strings.Fields(line + " --yes")...)
		if !s.called(request) {
			t.Errorf("`%s --yes` sent %v", line, s.calls)
		}
	}
}

func TestARestoreIsCarriedOutOnlyIfItsPlanIsAccepted(t *testing.T) {
	for name, c := range map[string]struct {
		flags      []string
		plan       api.RecoveryPlan
		code       int
		says       string
		carriedOut bool
	}{
		"accepted":         {[]string{"--yes"}, api.RecoveryPlan{}, exitDone, "now serves the new cluster", true},
		"nobody to ask":    {nil, api.RecoveryPlan{Notes: []string{"It is old."}}, exitUsage, "It is old.", false},
		"no cluster found": {[]string{"--if-empty"}, api.RecoveryPlan{IfEmpty: true}, exitDone, "now serves", true},
		"a cluster found":  {[]string{"--if-empty"}, api.RecoveryPlan{Existing: "x"}, exitDone, "nothing was", false},
		"an older daemon":  {[]string{"--if-empty", "--yes"}, api.RecoveryPlan{}, exitFailed, "too old", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			file := filepath.Join(t.TempDir(), "snapshot.db")
			s.write(file, "")
			c.plan.ID = "plan"
			const planPath = api.PathLocalRecovery + "/plan"
			done := api.Recovered{Result: api.Result{Changed: true}, ClusterID: 0xc2}
			s.answer("/ping", "pong")
			s.answer(api.PathInfo, threeVoters())
			s.answer(api.PathLocalRecovery, c.plan)
			s.answer(planPath, api.Update[api.Recovered]{Result: &done})

			s.run(append([]string{"snapshot", "restore", file}, c.flags...)...).want(c.code, c.says)
			withdrawn := s.called("DELETE " + planPath)
			if s.called("POST "+planPath) != c.carriedOut || withdrawn == c.carriedOut {
				t.Errorf("the daemon got %v", s.calls)
			}
		})
	}
}
