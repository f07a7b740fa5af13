package config

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestNextRun(t *testing.T) {
	for _, c := range []struct{ schedule, zone, after, want string }{
		{"0 2 * * 0", "Europe/Berlin", "2027-03-21T02:00:00+01:00", "2027-03-28T03:00:00+02:00"},
		{"0 2 * * 0", "Europe/Berlin", "2027-03-28T03:00:00+02:00", "2027-04-04T02:00:00+02:00"},
		{"30 2 * * *", "America/New_York", "2027-03-13T02:30:00-05:00", "2027-03-14T03:00:00-04:00"},
		{"0 0 * * *", "America/Santiago", "2027-09-04T00:00:00-04:00", "2027-09-05T01:00:00-03:00"},
		{"CRON_TZ=Europe/Berlin 0 2 * * 7", "UTC", "2027-03-22T00:00:00Z", "2027-03-28T01:00:00Z"},
		{"*/30 * * * *", "Europe/Berlin", "2027-10-31T02:30:00+02:00", "2027-10-31T02:00:00+01:00"},
		{"@every 1h", "Europe/Berlin", "2027-03-28T01:30:00+01:00", "2027-03-28T03:30:00+02:00"},

		// The first of January is a Friday.
		{"0 2 * * 7", "UTC", "2027-01-01T03:00:00Z", "2027-01-03T02:00:00Z"},
		{"0 2 * * 1,7", "UTC", "2027-01-01T03:00:00Z", "2027-01-03T02:00:00Z"},
		{"0 2 * * 6-7", "UTC", "2027-01-01T03:00:00Z", "2027-01-02T02:00:00Z"},
		{"0 2 * * SAT-SUN", "UTC", "2027-01-02T03:00:00Z", "2027-01-03T02:00:00Z"},
		{"0 2 * * 1-7/2", "UTC", "2027-01-01T03:00:00Z", "2027-01-03T02:00:00Z"},
		{"0 2 * * 2-7/2", "UTC", "2027-01-02T03:00:00Z", "2027-01-05T02:00:00Z"},
	} {
		schedule, err := parseSchedule(c.schedule)
		if err != nil {
			t.Fatal(err)
		}
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		after, _ := time.Parse(time.RFC3339, c.after)
		if got := schedule.Next(after.In(zone)).In(zone).Format(time.RFC3339); got != c.want {
			t.Errorf("%q after %s: got %s, want %s", c.schedule, c.after, got, c.want)
		}
	}
}
