package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// parseSchedule returns nil for a schedule that is off.
func parseSchedule(text string) (cron.Schedule, error) {
	if on, err := parseBool(text); err == nil && !on {
		return nil, nil
	}
	schedule, err := parseCron(text)
	if err != nil {
		return nil, fmt.Errorf(`%q is not off, or a schedule such as "0 */6 * * *" or "@every 30m": %w`, text, err)
	}
	return schedule, nil
}

func parseCron(text string) (cron.Schedule, error) {
	fields := strings.Fields(text)
	if len(fields) >= 5 {
		fields[len(fields)-1] = withSundayAsZero(fields[len(fields)-1])
	}
	if len(fields) == 1 && strings.Contains(text, "TZ=") {
		return nil, errors.New("it has a time zone and nothing else") // The parser would panic.
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	if every, found := strings.CutPrefix(text, "@every "); found {
		_, err := duration(time.Second)(every)
		return schedule, err
	}
	if schedule.Next(time.Now()).IsZero() {
		return nil, errors.New("that day never comes")
	}
	if byClock, ok := schedule.(*cron.SpecSchedule); ok {
		return gapless{*byClock}, nil
	}
	return schedule, nil
}

// withSundayAsZero rewrites the days of the week for the parser. Every cron takes 7
// for Sunday too, and so lets a range end with it.
func withSundayAsZero(days string) string {
	names := []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	parts := strings.Split(strings.ToLower(days), ",")
	for i, part := range parts {
		span, stepText, _ := strings.Cut(part, "/")
		from, to, _ := strings.Cut(span, "-")
		first, err := strconv.Atoi(from)
		if err != nil {
			first = slices.Index(names, from)
		}
		switch {
		case span == "7" || span == "7-7":
			parts[i] = "0"
		case to == "7" || to == "sun" && first > 0:
			parts[i] = strings.Replace(part, "-"+to, "-6", 1)
			step, _ := strconv.Atoi(stepText)
			if (7-first)%max(step, 1) == 0 {
				parts[i] += ",0"
			}
		}
	}
	return strings.Join(parts, ",")
}

// gapless is a schedule whose runs are not lost when summer time begins. As in cron,
// one in the hour that the clocks skip is made at the moment when they jump.
type gapless struct{ spec cron.SpecSchedule }

// Next returns the first run after a time.
func (g gapless) Next(after time.Time) time.Time {
	zone := g.spec.Location
	if zone == time.Local { // This is the parser's way to say that none was given.
		zone = after.Location()
	}
	// In UTC the clock shows every time once.
	steady := g.spec
	steady.Location = time.UTC
	due := steady.Next(clockFace(after.In(zone)))
	run := time.Date(due.Year(), due.Month(), due.Day(), due.Hour(), due.Minute(), due.Second(), 0, zone)

	// For a time that never shows, Date gives one on either side of the jump.
	start, end := run.ZoneBounds()
	if clockFace(run).After(due) {
		run = start
	} else if clockFace(run).Before(due) {
		run = end
	}

	// The parser's own answer is the earlier one in an hour that shows twice.
	next := g.spec.Next(after)
	if run.After(after) && run.Before(next) {
		return run
	}
	return next
}

// clockFace returns the time in UTC that reads as this one does in its own zone.
func clockFace(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
