package snapshot

import (
	"slices"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestTheNextTask(t *testing.T) {
	recent := Entry{Name: "recent", CreatedAt: noon.Add(-time.Hour + time.Second)}
	hourOld := Entry{Name: "hour-old", CreatedAt: noon.Add(-time.Hour)}
	justTaken := scheduleState{uploaded: hourOld.Name}.afterSnapshot(recent)
	justUploaded := scheduleState{newest: recent, uploaded: recent.Name, mayPruneBucket: true}
	withBucket := observation{hasBucket: true, bucketRetention: 5}
	paused := func(tasks ...task) observation {
		seen := withBucket
		seen.etcdServing = true
		seen.paused = map[task]bool{}
		for _, each := range tasks {
			seen.paused[each] = true
		}
		return seen
	}

	for name, c := range map[string]struct {
		state scheduleState
		seen  observation
		want  task
	}{
		"a second early":        {scheduleState{newest: recent}, observation{etcdServing: true}, noTask},
		"on time":               {scheduleState{newest: hourOld}, observation{etcdServing: true}, takeSnapshot},
		"days late":             {scheduleState{newest: Entry{CreatedAt: noon.AddDate(0, 0, -3)}}, paused(), takeSnapshot},
		"due, without quorum":   {scheduleState{newest: hourOld}, observation{}, noTask},
		"a snapshot goes first": {scheduleState{}.afterSnapshot(hourOld), paused(), takeSnapshot},

		"the folder is pruned before the upload": {justTaken, withBucket, pruneFolder},
		"a snapshot that was found is uploaded":  {scheduleState{newest: recent}, withBucket, uploadNewest},
		"but nothing is pruned because of it":    {scheduleState{newest: recent, uploaded: recent.Name}, withBucket, noTask},
		"nothing to upload yet":                  {scheduleState{newest: Entry{CreatedAt: noon}}, withBucket, noTask},
		"no bucket":                              {justTaken, observation{bucketRetention: 5, previous: pruneFolder}, noTask},
		"the bucket is pruned after the upload":  {justUploaded, withBucket, pruneBucket},
		"s3-retention 0 keeps everything":        {justUploaded, observation{hasBucket: true}, noTask},

		"a failed snapshot does not hold up an upload": {scheduleState{newest: hourOld}, paused(takeSnapshot), uploadNewest},
		"failed pruning does not hold up an upload":    {justTaken, paused(pruneFolder), uploadNewest},
		"a failed upload holds up pruning the bucket":  {justTaken, paused(pruneFolder, uploadNewest), noTask},
		"a failed upload does not hold up a snapshot":  {scheduleState{newest: hourOld}, paused(uploadNewest), takeSnapshot},
		"failed pruning of the bucket waits":           {justUploaded, paused(pruneBucket), noTask},

		"a schedule that is always due still prunes": {
			scheduleState{}.afterSnapshot(hourOld), observation{etcdServing: true, previous: takeSnapshot}, pruneFolder,
		},
		"a round ends after its last task": {
			scheduleState{}.afterSnapshot(hourOld), observation{etcdServing: true, previous: pruneBucket}, noTask,
		},
	} {
		c.seen.now = noon
		c.seen.timetable = cron.Every(time.Hour)
		if got := decide(c.state, c.seen); got != c.want {
			t.Errorf("%s: got task %d, want %d", name, got, c.want)
		}
	}
}

func TestWhenTheStateIsReadAgain(t *testing.T) {
	state := scheduleState{clusterID: 1, newest: Entry{CreatedAt: noon}}
	if state.isOutdated(1, noon) {
		t.Error("a current state is read again")
	}
	if !state.isOutdated(2, noon) {
		t.Error("the state of another cluster is kept")
	}
	if !state.isOutdated(1, noon.Add(-time.Second)) {
		t.Error("the state is kept after the clock was set back")
	}
}

func TestFromWhenTheScheduleCounts(t *testing.T) {
	self := wire.NodeStatus{Name: "a", ClusterID: 1}
	hours := func(n int) time.Time { return noon.Add(time.Duration(n) * time.Hour) }
	taken := func(kind Kind, by wire.NodeStatus, at time.Time) Entry { return parseName(nameFor(kind, by, at)) }

	for name, c := range map[string]struct {
		entries    []Entry
		voterSince time.Time
		want       time.Time
	}{
		"nothing is known":              {want: noon},
		"no snapshot yet":               {voterSince: hours(-5), want: hours(-5)},
		"a voter since a future time":   {voterSince: hours(5), want: noon},
		"a snapshot before a rejoin":    {[]Entry{taken(Scheduled, self, hours(-9))}, hours(-5), hours(-9)},
		"only a snapshot of the future": {[]Entry{taken(Scheduled, self, hours(1))}, hours(-5), hours(-5)},
		"the newest that is not in the future": {
			[]Entry{taken(Scheduled, self, hours(-1)), taken(Scheduled, self, hours(1)), taken(Scheduled, self, hours(-2))},
			hours(-5), hours(-1),
		},
		"only snapshots that do not count": {
			[]Entry{
				taken(Manual, self, hours(-1)),
				taken(Scheduled, wire.NodeStatus{Name: "b", ClusterID: 1}, hours(-1)),
				taken(Scheduled, wire.NodeStatus{Name: "a", ClusterID: 2}, hours(-1)),
			},
			hours(-5), hours(-5),
		},
	} {
		node := wire.LocalNode{NodeStatus: self}
		node.VoterSince = c.voterSince
		state := stateFromFolder(c.entries, node, noon)
		if !state.newest.CreatedAt.Equal(c.want) || state.mayPruneFolder || state.mayPruneBucket {
			t.Errorf("%s: got %+v, want to count from %s and prune nothing", name, state, c.want)
		}
	}
}

func TestWhatIsDeletedInABucket(t *testing.T) {
	self := wire.NodeStatus{Name: "a", ClusterID: 1}
	first := nameFor(Scheduled, self, noon.Add(-2*time.Hour))
	second := nameFor(Scheduled, self, noon.Add(-time.Hour))
	newest := nameFor(Scheduled, self, noon)
	manual := nameFor(Manual, self, noon)
	foreign := nameFor(Scheduled, wire.NodeStatus{Name: "b", ClusterID: 1}, noon)

	for name, c := range map[string]struct {
		snapshots, others []string
		retention         int
		want              []string
	}{
		"within the retention":     {snapshots: []string{first, second, newest}, retention: 3},
		"one too many":             {snapshots: []string{first, second, newest}, retention: 2, want: []string{first}},
		"the newest is gone":       {snapshots: []string{first, second}, others: []string{newest + KeysSuffix}, retention: 1},
		"an upload that broke off": {[]string{newest}, []string{first + KeysSuffix}, 5, []string{first}},
		"a compressed snapshot":    {[]string{newest}, []string{first + ".xz", first + KeysSuffix}, 1, nil},
		"side files of others":     {[]string{newest}, []string{manual + KeysSuffix, foreign + KeysSuffix}, 1, nil},
	} {
		listing := bucketListing{otherNames: c.others}
		for _, snapshot := range c.snapshots {
			listing.snapshots = append(listing.snapshots, parseName(snapshot))
		}
		var got []string
		for _, entry := range toDeleteInBucket(listing, self, newest, c.retention) {
			got = append(got, entry.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: deletes %q, want %q", name, got, c.want)
		}
	}
}
