package simulate

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxDuration is ten years.
const maxDuration = 10 * 365 * 24 * time.Hour

var (
	// eitherWay is a number such as 1,234, whose mark may be a decimal one or may group thousands.
	eitherWay = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	// numberWith has the form of a number for each decimal mark.
	numberWith = map[byte]*regexp.Regexp{
		'.': regexp.MustCompile(`^\+?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|[1-9]\d{0,2}([ '’\x{a0}\x{202f}]\d{3})+)(\.\d*)?([eE][-+]?\d+)?$`),
		',': regexp.MustCompile(`^\+?(\d*|[1-9]\d{0,2}([. '’\x{a0}\x{202f}]\d{3})+)(,\d*)?([eE][-+]?\d+)?$`),
	}
	// clockTime is a duration as Slurm and spreadsheets write it: [days-]hours:minutes:seconds.
	clockTime = regexp.MustCompile(`^(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)$`)

	errNotNumber = errors.New("it is not a number")
	errEitherWay = errors.New("the mark may be a decimal one or may group thousands, and no other row tells which: write the column without grouping")
)

// numbers reads one column, whose values have the same decimal mark.
type numbers struct {
	// mark is 0 if no value shows which it is.
	mark byte
}

func newNumbers(rows []row, column int, comma rune) numbers {
	for i := range rows {
		text := rows[i].cells[column]
		if !strings.ContainsAny(text, ".,") || eitherWay.MatchString(text) {
			continue
		}
		for _, mark := range []byte{'.', ','} {
			if numberWith[mark].MatchString(text) {
				return numbers{mark}
			}
		}
	}
	// Spreadsheets separate by commas only where the decimal mark is a point.
	if comma == ',' {
		return numbers{'.'}
	}
	return numbers{}
}

func (n numbers) parse(text string) (float64, error) {
	mark := n.mark
	if mark == 0 {
		if eitherWay.MatchString(text) {
			return 0, errEitherWay
		}
		mark = '.'
	}
	if !numberWith[mark].MatchString(text) {
		return 0, errNotNumber
	}
	value, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		switch {
		case r == rune(mark):
			return '.'
		case strings.ContainsRune("0123456789eE+-", r):
			return r
		}
		return -1
	}, text), 64)
	if err != nil {
		return 0, errNotNumber
	}
	return value, nil
}

func (n numbers) duration(text string) (time.Duration, error) {
	seconds, err := n.parse(text)
	if errors.Is(err, errEitherWay) {
		return 0, err
	}
	if err != nil {
		if parts := clockTime.FindStringSubmatch(text); parts != nil {
			for i, unit := range []float64{86400, 3600, 60, 1} {
				// The pattern lets only numbers through, and days that are absent count as none.
				part, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64)
				seconds += part * unit
			}
			err = nil
		} else {
			var d time.Duration
			d, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
			seconds = d.Seconds()
		}
	}
	if err != nil || seconds < 0 || seconds > maxDuration.Seconds() {
		return 0, errors.New("use seconds, hours:minutes:seconds or a form like 1h30m, from 0 to ten years")
	}
	return time.Duration(seconds * float64(time.Second)), nil
}
