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

// cronFields counts the minute, hour, day, month and weekday. A time zone may come before them.
const cronFields = 5

func parseCron(text string) (cron.Schedule, error) {
	fields := strings.Fields(text)
	if len(fields) >= cronFields {
		weekdays := len(fields) - 1
		fields[weekdays] = withSundayAsZero(fields[weekdays])
	}
	if len(fields) == 1 && strings.Contains(text, "TZ=") {
		return nil, errors.New("it has a time zone and nothing else") // The parser would panic.
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	if every, found := strings.CutPrefix(text, "@every "); found {
		_, err := durationAtLeast(time.Second)(every)
		return schedule, err
	}
	if schedule.Next(time.Now()).IsZero() {
		return nil, errors.New("that day never comes")
	}
	if byClock, ok := schedule.(*cron.SpecSchedule); ok {
		return gapless{spec: *byClock}, nil
	}
	return schedule, nil
}

// withSundayAsZero rewrites a list of weekdays for the parser, which knows Sunday only as
// day 0. Other crons also take 7, and so let a range end with Sunday.
func withSundayAsZero(weekdays string) string {
	parts := strings.Split(strings.ToLower(weekdays), ",")
	for i, part := range parts {
		parts[i] = rangeWithSundayAsZero(part)
	}
	return strings.Join(parts, ",")
}

// rangeWithSundayAsZero rewrites one day or range, of the form FROM[-TO][/STEP].
func rangeWithSundayAsZero(part string) string {
	span, stepText, _ := strings.Cut(part, "/")
	if span == "7" || span == "7-7" {
		return "0"
	}
	from, to, _ := strings.Cut(span, "-")
	first := weekdayNumber(from)
	endsWithSunday := to == "7" || (to == "sun" && first > 0)
	if !endsWithSunday {
		return part
	}

	untilSaturday := strings.Replace(part, "-"+to, "-6", 1)
	step, _ := strconv.Atoi(stepText)
	stepsReachSunday := (7-first)%max(step, 1) == 0
	if stepsReachSunday {
		return untilSaturday + ",0"
	}
	return untilSaturday
}

// weekdayNumber takes a number or a name. It returns -1 for any other text.
func weekdayNumber(text string) int {
	if number, err := strconv.Atoi(text); err == nil {
		return number
	}
	return slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, text)
}

// gapless is a schedule whose runs are not lost when summer time begins. As in cron,
// a run in the hour that the clocks skip is made at the moment when they jump.
type gapless struct{ spec cron.SpecSchedule }

// Next returns the first run after a time.
func (g gapless) Next(after time.Time) time.Time {
	zone := g.spec.Location
	if zone == time.Local { // This is the parser's way to say that none was given.
		zone = after.Location()
	}
	// UTC skips no hour, so the next time on the clock is worked out as if it were UTC.
	inUTC := g.spec
	inUTC.Location = time.UTC
	due := inUTC.Next(clockFace(after.In(zone)))
	run := time.Date(due.Year(), due.Month(), due.Day(), due.Hour(), due.Minute(), due.Second(), 0, zone)

	// For a time that the clocks skip, time.Date may answer with one before or after the
	// jump. The jump is then the end or the start of that answer's period.
	start, end := run.ZoneBounds()
	if clockFace(run).After(due) {
		run = start
	} else if clockFace(run).Before(due) {
		run = end
	}

	// When summer time ends, one hour comes twice. The parser gets that right, and its
	// answer is then the earlier one.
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
