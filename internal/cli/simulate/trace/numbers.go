package trace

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

// numbers reads values that have the same decimal mark.
type numbers struct {
	// mark is 0 if nothing shows which it is, and shown is true once a value has.
	mark  byte
	shown bool
}

func newNumbers(comma rune) *numbers {
	// Spreadsheets separate by commas only where the decimal mark is a point.
	if comma == ',' {
		return &numbers{mark: '.'}
	}
	return &numbers{}
}

// learn takes the decimal mark from the first value that shows it.
func (n *numbers) learn(text string) {
	if n.shown || !strings.ContainsAny(text, ".,") || eitherWay.MatchString(text) {
		return
	}
	for _, mark := range []byte{'.', ','} {
		if numberWith[mark].MatchString(text) {
			n.mark, n.shown = mark, true
			return
		}
	}
}

func (n *numbers) parse(text string) (float64, error) {
	// Most values are plain, and a trace may have millions.
	if whole, err := strconv.ParseUint(text, 10, 53); err == nil {
		return float64(whole), nil
	}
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

func (n *numbers) duration(text string) (time.Duration, error) {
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
