package machine

import (
	"testing"
	"time"
)

func TestDecideMove(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		// seconds has a letter for each second: x while the node can move.
		seconds string
		// movesAt is the second of the move, counted from one, or zero.
		movesAt int
	}{
		"the address stays":              {"......", 0},
		"it is gone for three seconds":   {"xxx...", 0},
		"it is gone for longer":          {".xxxxx", 5},
		"each return restarts the count": {"xxx.xxxx", 8},
	} {
		stayedAt := start
		movedAt := 0
		for i, state := range c.seconds {
			var move bool
			stayedAt, move = decideMove(stayedAt, start.Add(time.Duration(i+1)*time.Second), state == 'x')
			if move {
				movedAt = i + 1
				break
			}
		}
		if movedAt != c.movesAt {
			t.Errorf("%s: the node moves at second %d, want %d", name, movedAt, c.movesAt)
		}
	}
}

func TestMayRunUncovered(t *testing.T) {
	member := Identity{ClusterID: 7, MemberID: 1}
	for name, c := range map[string]struct {
		was, uncovered Identity
		want           bool
	}{
		"an empty mount point":                  {member, Identity{}, false},
		"no cluster on either":                  {Identity{}, Identity{}, false},
		"the node found no cluster on the disk": {Identity{}, member, true},
		"the node joined its cluster once more": {Identity{ClusterID: 7, MemberID: 2}, member, true},
		"an older copy of the same member":      {member, member, false},
		"a cluster from before the disk came":   {Identity{ClusterID: 8, MemberID: 2}, member, false},
	} {
		if got := MayRunUncovered(c.was, c.uncovered); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
