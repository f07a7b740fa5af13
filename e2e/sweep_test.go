package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// sweep runs a story once to learn the crash points that its victim passes, and
// then once for each, with a SIGKILL there. The story starts the victim through
// the function that it is given, which restarts it after the crash.
//
// Each of the required points must be among them. How often a retried question
// is asked varies, so only its first asking is swept.
func sweep(t *testing.T, required []string, story func(s *site, arm func(*node))) {
	t.Parallel()
	var points []string
	t.Run("no crash", func(t *testing.T) {
		s := newSerialSite(t)
		trace := filepath.Join(s.root, "trace")
		story(s, func(n *node) { n.startWith(testhook.EnvTrace + "=" + trace) })
		points = slices.DeleteFunc(strings.Fields(s.read(trace)), func(point string) bool {
			return (strings.HasPrefix(point, "ask:") || strings.HasPrefix(point, "greet")) && !strings.HasSuffix(point, "#1")
		})
		for _, point := range required {
			if !slices.Contains(points, point) {
				t.Errorf("the story does not pass %s, only %v", point, points)
			}
		}
	})
	for i, point := range points {
		// With no other point between them, "after" one step and "before" the next
		// leave the same disk. The short sweep takes one of each such pair.
		if !everyPoint && !slices.Contains(required, point) && (strings.Contains(point, ":before") || derivedFile(point) && i%3 != 0) {
			continue
		}
		t.Run(point, func(t *testing.T) {
			s := newSite(t)
			var victim *node
			restarted := make(chan error, 1)
			story(s, func(n *node) {
				victim = n.startWith(testhook.EnvCrash + "=" + point)
				n.revives.Store(true)
				exited := n.Exited()
				go func() {
					select {
					case <-exited:
						if n.revives.Load() {
							restarted <- n.Start()
							n.revives.Store(false)
						}
					case <-t.Context().Done():
					}
				}()
			})
			victim.revives.Store(false)
			select {
			case err := <-restarted:
				s.must(err)
			default:
				// A late write of state.json may not be needed on every run.
				if slices.Contains(required, point) {
					t.Fatal("the victim never crashed")
				}
			}
		})
	}
}

func derivedFile(point string) bool {
	return strings.HasPrefix(point, "write:") && !strings.Contains(point, "state.json") && !strings.Contains(point, "authority.json")
}

func TestSweepFounder(t *testing.T) {
	sweep(t, []string{"write:state.json:before#1", "write:authority.json:after#1", "start-etcd:after#1", "write:state.json:before#3"}, func(s *site, arm func(*node)) {
		a := s.defineEqual(1)[0]
		arm(a)
		s.waitFormed(a)
		wantKeys(0, a)
		s.waitRecords(a, 1)
	})
}

func TestSweepJoiner(t *testing.T) {
	sweep(t, []string{"ask:admit:after#1", "move:etcd.new:before#1", "start-etcd:after#1", "ask:promote:after#1"}, func(s *site, arm func(*node)) {
		a := s.defineEqual(1)[0].start().waitVoter().fill(150)
		b := s.joiner("b", a)
		arm(b)
		s.waitFormed(a, b)
		wantKeys(150, b)
		if len(b.setAside()) > 0 {
			s.Fatal("an interrupted join cost the node its member ID")
		}
	})
}

func TestSweepLeader(t *testing.T) {
	required := []string{"change:add:before#1", "change:add:after#1", "change:promote:before#1", "change:promote:after#1", "change:remove:before#1", "change:remove:after#1"}
	sweep(t, required, func(s *site, arm func(*node)) {
		a := s.defineEqual(1)[0].start().waitVoter().fill(10)
		s.waitRecords(a, 1)
		abandoned := s.joiner("b", a).startWith(testhook.EnvCrash + "=start-etcd:before#1")
		abandoned.waitExit()
		arm(a.stop())
		// The leader removes the old entry, adds the new one and promotes it.
		s.waitFormed(a, abandoned.wipe().start())
		wantKeys(10, a, abandoned)
		s.waitRecords(a, 2)
	})
}

func TestSweepRebuild(t *testing.T) {
	sweep(t, []string{"ask:retire:after#1", "move:etcd:before#1", "move:etcd:after#1"}, func(s *site, arm func(*node)) {
		nodes := s.defineEqual(3)
		startAll(nodes...)
		s.waitFormed(nodes...)
		_, followers := leaderOf(nodes...)
		victim := followers[0].fill(10).stop()
		id := victim.record().MemberID
		s.must(os.Remove(victim.walFile()))
		arm(victim)
		s.waitFormed(nodes...)
		victim.wantNew(id, 1)
		wantKeys(10, victim)
	})
}

func TestSweepLeave(t *testing.T) {
	sweep(t, []string{"change:hand-over:after#1", "ask:leave:after#1", "purge:before#1", "purge:after#1"}, func(s *site, arm func(*node)) {
		a := s.defineEqual(1)[0].start().waitVoter().fill(10)
		s.waitRecords(a, 1)
		b := s.joiner("b", a).start()
		s.waitFormed(a, b)
		s.waitRecords(a, 2)
		arm(a.stop())
		s.eventually("a to lead, and then to leave", func() error {
			// Until the leave has begun, a must be seen to lead: else it has nothing to hand over.
			if record := a.record(); record.Intent == "" && record.Phase == cluster.PhaseVoter {
				info, err := b.info()
				if err != nil {
					return err
				}
				if info.Leader != "a" {
					_, err = b.etcd().MoveLeader(s.briefly(), uint64(record.MemberID))
					return errors.Join(errors.New("a does not lead"), err)
				}
			}
			if r := a.cli("leave", "--purge", "--yes"); r.code == 0 {
				return nil
			}
			return fmt.Errorf("it is in phase %s", a.record().Phase)
		})
		a.waitFailure(problem.Removed)
		s.waitFormed(b)
		wantKeys(10, b)
		if left := fingerprint(a.Dir.Etcd()) + fingerprint(a.Dir.PKI("")); left != "" {
			s.Fatal("not purged:", left)
		}
	})
}

func (s *site) waitRecords(n *node, count int64) {
	s.Helper()
	client := n.etcd()
	defer client.Close()
	s.eventually("the node records", func() error {
		resp, err := client.Get(s.briefly(), cluster.RecordPrefix, withPrefix)
		if err == nil && resp.Count != count {
			return fmt.Errorf("there are %d", resp.Count)
		}
		return err
	})
}
