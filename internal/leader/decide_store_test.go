package leader

import (
	"fmt"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestDecideStore(t *testing.T) {
	const quota = 2000e6
	size := func(file, inUse float64) cluster.EtcdGauges {
		return cluster.EtcdGauges{DBSize: int64(file), DBInUse: int64(inUse), Quota: quota}
	}
	hash := func(h uint32) cluster.EtcdGauges { return cluster.EtcdGauges{Digest: cluster.Digest{To: 1, Hash: h}} }
	tidy, loose, full := size(500e6, 400e6), size(500e6, 100e6), size(quota, 1950e6)
	packed := full
	packed.Packed = true
	noSpace, corrupt := []cluster.Alarm{{Kind: cluster.AlarmNoSpace, Member: 2}}, []cluster.Alarm{{Kind: cluster.AlarmCorrupt, Member: 2}}
	type gauges = []cluster.EtcdGauges
	for name, c := range map[string]struct {
		// gauges are those of members 1, which leads, 2 and 3.
		gauges  gauges
		alarms  []cluster.Alarm
		expired int64
		want    string
	}{
		"tidy":                         {gauges{tidy, tidy, tidy}, nil, 5, " 0"},
		"too small to be worth it":     {gauges{size(90e6, 1e6), tidy, tidy}, nil, 0, " 0"},
		"the leader goes last":         {gauges{loose, tidy, loose}, nil, 0, "defragment 3"},
		"but it goes":                  {gauges{loose, tidy, tidy}, nil, 0, "defragment 1"},
		"near the quota, less will do": {gauges{tidy, size(1700e6, 1500e6), tidy}, nil, 0, "defragment 2"},
		"not with a voter down":        {gauges{loose, loose}, nil, 0, " 0"},
		"full: compact first":          {gauges{full, full, full}, noSpace, 5, "compact 0"},
		"full: even with a voter down": {gauges{full, full}, noSpace, 0, "defragment 2"},
		"full: nothing left to try":    {gauges{packed, packed, tidy}, noSpace, 0, " 0"},
		"full no more":                 {gauges{tidy, tidy, tidy}, noSpace, 5, "clear-alarm 2"},
		"the right member is blamed":   {gauges{hash(1), hash(2), hash(1)}, corrupt, 0, " 0"},
		"the leader is the odd one":    {gauges{hash(2), hash(1), hash(1)}, corrupt, 0, "raise-alarm 1"},
		"no majority":                  {gauges{hash(1), hash(2), hash(3)}, corrupt, 0, "raise-alarm 0"},
		"too few to tell":              {gauges{hash(1), hash(2)}, corrupt, 0, " 0"},
		"a removed member's alarm":     {gauges{tidy, tidy, tidy}, []cluster.Alarm{{Kind: cluster.AlarmCorrupt, Member: 9}}, 0, "clear-alarm 9"},
	} {
		o := StoreObservation{Gauges: map[cluster.ID]cluster.EtcdGauges{}, Expired: c.expired}
		o.Etcd.MemberID, o.Etcd.Members, o.Etcd.Alarms = 1, cluster.Members{{ID: 1}, {ID: 2}, {ID: 3}}, c.alarms
		for i, g := range c.gauges {
			o.Gauges[cluster.ID(i+1)] = g
		}
		if d := DecideStore(o); fmt.Sprint(d.Chore, " ", d.Member.ID+d.Alarm.Member) != c.want {
			t.Errorf("%s: got %+v, want %q", name, d, c.want)
		}
	}
}

func TestHistoryNeverExpiresWhatRetentionKeeps(t *testing.T) {
	h, start := history{retention: time.Hour}, time.Unix(0, 0)
	for second := range int64(3 * 3600) {
		now := start.Add(time.Duration(second) * time.Second)
		h.note(now, second+1)
		if got, most := h.expired(now), max(0, second+1-3600); got > most || got < most-36 || len(h.marks) > marksPerRetention+2 {
			t.Fatalf("after %d s, revision %d has expired, with %d marks", second, got, len(h.marks))
		}
	}
	off := history{}
	if off.note(start, 5); off.expired(start.Add(time.Hour)) != 0 {
		t.Error("history expires with compaction off")
	}
}
