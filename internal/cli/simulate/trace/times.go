package trace

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// TimeFormat settles what a trace's timestamps leave open. The zero value has it worked out.
type TimeFormat string

// The time formats.
const (
	DayFirst   TimeFormat = "dmy"
	MonthFirst TimeFormat = "mdy"
	// Seconds and Days are for timestamps that are plain numbers. Spreadsheets count days.
	Seconds TimeFormat = "seconds"
	Days    TimeFormat = "days"
)

// unixEpochDay is the number that spreadsheets give the first of January 1970.
const secondsPerDay, unixEpochDay = 86400, 25569

// TimeFormats lists them.
var TimeFormats = []TimeFormat{DayFirst, MonthFirst, Seconds, Days}

var (
	// dateAndTime splits a timestamp into three parts of a date, a time of day, am or pm, and a zone.
	dateAndTime = regexp.MustCompile(`^(\d{1,4}|[A-Z]{3,9})[-/. ]+(\d{1,2}|[A-Z]{3,9})[-/., ]+(\d{1,4})` +
		`(?:[T ,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?([AP]M)? ?(?:Z|UTC|GMT|([-+]\d\d):?(\d\d)?(?: [A-Z]+)?)?)?$`)

	errNotTime = errors.New("use a form like 2026-01-31 14:05:00, or seconds")
)

// times reads timestamps that are all written in one way.
type times struct {
	numbers *numbers
	// order is DayFirst or MonthFirst, and unit is in seconds. Each is zero if the trace leaves it open.
	order TimeFormat
	unit  float64
}

func newTimes(format TimeFormat, comma rune) *times {
	t := &times{numbers: newNumbers(comma), unit: map[TimeFormat]float64{Seconds: 1, Days: secondsPerDay}[format]}
	if format == DayFirst || format == MonthFirst {
		t.order = format
	}
	return t
}

// learn settles what a timestamp shows of the order or the unit, unless an earlier one has.
func (t *times) learn(text string) {
	if text == "" || len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-' {
		return
	}
	t.numbers.learn(text)
	if t.order == "" && strings.ContainsAny(text, "-/. ") {
		if parts := splitTime(text); parts != nil && len(parts[1]) <= 2 {
			if first, second := integer(parts[1]), integer(parts[2]); first > 12 {
				t.order = DayFirst
			} else if second > 12 {
				t.order = MonthFirst
			}
		}
	}
	if t.unit != 0 {
		return
	}
	// As a spreadsheet's days, the numbers between these are the years 2000 to 2064.
	switch value, err := t.numbers.parse(text); {
	case err != nil:
	case value > 1e11:
		t.unit = 0.001
	case value < 36526 || value > 60000:
		t.unit = 1
	}
}

// exportLayouts are the forms that large traces have, by their length. They are much quicker to read.
var exportLayouts = map[int]string{len(time.DateTime): time.DateTime, len(time.DateTime + "+00:00"): time.DateTime + "-07:00"}

func splitTime(text string) []string {
	return dateAndTime.FindStringSubmatch(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
}

// integer is 0 for a part that is absent or a word.
func integer(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (t *times) parse(text string) (time.Time, error) {
	if layout := exportLayouts[len(text)]; layout != "" {
		if at, err := time.Parse(layout, strings.Replace(text, "T", " ", 1)); err == nil && at.Year() > 1000 && at.Year() < 9999 {
			return at.UTC(), nil
		}
	}
	if parts := splitTime(text); parts != nil {
		return t.date(parts)
	}
	value, err := t.numbers.parse(text)
	switch {
	case errors.Is(err, errEitherWay):
		return time.Time{}, err
	case err != nil || value*t.unit > 1e11:
		return time.Time{}, errNotTime
	case t.unit == 0:
		return time.Time{}, errors.New("that may be seconds or a spreadsheet's days: say which with --time-format seconds or days")
	}
	if t.unit == secondsPerDay {
		value -= unixEpochDay
	}
	return time.UnixMilli(int64(math.Round(value * t.unit * 1000))).UTC(), nil
}

func (t *times) date(parts []string) (time.Time, error) {
	day, month, year := parts[1], parts[2], parts[3]
	switch {
	case len(day) == 4 && integer(day) > 0:
		year, day = day, year
	case day[0] >= 'A' || month[0] < 'A' && t.order == MonthFirst:
		day, month = month, day
	case month[0] < 'A' && t.order == "" && integer(day) != integer(month):
		return time.Time{}, errors.New("the day or the month may come first, and no other row tells which: say so with --time-format dmy or mdy")
	}
	y, m, d := integer(year), time.Month(integer(month)), integer(day)
	if len(year) == 2 {
		y += 2000
	}
	for named := time.January; named <= time.December && m == 0; named++ {
		if strings.HasPrefix(strings.ToUpper(named.String()), month) {
			m = named
		}
	}
	hour, minute, second := integer(parts[4]), integer(parts[5]), integer(parts[6])
	if parts[8] != "" && hour <= 12 {
		hour %= 12
		if parts[8] == "PM" {
			hour += 12
		}
	}
	at := time.Date(y, m, d, hour, minute, second, integer((parts[7] + "000000000")[:9]), time.UTC)
	if y <= 1000 || y >= 9999 || at.Month() != m || at.Day() != d || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, errors.New("there is no such date or time")
	}
	if zone := parts[9]; zone != "" {
		at = at.Add(-time.Duration(integer(zone))*time.Hour - time.Duration(integer(zone[:1]+parts[10]))*time.Minute)
	}
	return at, nil
}
