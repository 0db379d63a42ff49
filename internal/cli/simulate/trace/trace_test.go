package trace

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const plainTrace = "timestamp,duration,num_gpus,user\n2026-01-13 14:05:00,90.5,1,zoë\n2026-01-02 00:30:00,1234,16,b\n"

func TestTracesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	want := []Job{
		{time.Date(2026, 1, 2, 0, 30, 0, 0, time.UTC), 1234 * time.Second, 16, 0, 1, "b", ""},
		{time.Date(2026, 1, 13, 14, 5, 0, 0, time.UTC), 90500 * time.Millisecond, 1, 0, 1, "zoë", ""},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plainTrace) }
	times := func(a, b string) string { return with("2026-01-13 14:05:00", a, "2026-01-02 00:30:00", b) }
	for name, c := range map[string]struct {
		text   string
		format TimeFormat
	}{
		"plain":              {text: plainTrace},
		"tabs":               {text: with(",", "\t")},
		"Markdown fence":     {text: "```csv\n" + plainTrace + "```\n"},
		"German":             {text: "sep=;\n" + with(",", ";", "90.5", "90,5", "1234", "1.234", "2026-01-13", "13.01.2026", "2026-01-02", "02.01.2026")},
		"title, empty rows":  {text: "Jobs in January,,,\n\n" + plainTrace + ",,,\n"},
		"other names":        {text: with("timestamp", " Submit Time", "duration", "Duration (s)", "num_gpus", "GPUs", "user", "Cluster")},
		"grouped and quoted": {text: with("1234", `"1,234"`, ",16,", ",16.0,")},
		"other durations":    {text: with("90.5", "1m30.5s", "1234", "0-00:20:34")},
		"American":           {text: times("1/13/26 2:05 PM", "1/2/26 12:30 AM")},
		"months by name":     {text: times("13-Jan-2026 14:05", `"January 2, 2026 00:30"`)},
		"zones":              {text: times("2026-01-13T14:05:00Z", "2026-01-01T21:00:00.000-03:30")},
		"Unix seconds":       {text: times("1768313100", "1767313800")},
		"Unix milliseconds":  {text: times("1768313100000", "1767313800000")},
		"spreadsheet days":   {text: times("46035.5868055556", "46024.0208333333"), format: Days},
	} {
		got, err := Read(c.text, c.format)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(&Trace{Jobs: want}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestABadTraceIsRefusedByItsLine(t *testing.T) {
	const header = "Jobs\ntimestamp,duration,num_gpus\n\n"
	for text, want := range map[string]string{
		"":                                     "found no column timestamp or duration or num_gpus",
		"timestamp,duration,cards\n1,1,1":      "found no column num_gpus in line 1",
		header:                                 "no jobs",
		header + "0,1,1\n0,1,two":              `line 5: num_gpus is "two"`,
		header + "0,1,0":                       "only 1 job without GPUs",
		header + "0,1,1.5":                     `line 4: num_gpus is "1.5"`,
		header + "0,1":                         "line 4 is cut off: it ends before the column num_gpus",
		header + "0,-1,1":                      `line 4: duration is "-1"`,
		header + "0,Inf,1":                     `line 4: duration is "Inf"`,
		header + "0,1e300,1":                   `line 4: duration is "1e300"`,
		header + "0,1,5,1":                     "line 4 has 4 cells, and the header has 3",
		header + "0,1,\"1\n0,1,1\n":            "line 4: a quotation mark is not closed",
		header + "soon,1,1":                    `line 4: timestamp is "soon"`,
		header + "2026-02-30,1,1":              "no such date",
		header + "2026-01-01,1,1\n0,1,1":       "line 5: timestamp is \"0\": that is over 50 years",
		header + "01/02/2026,1,1":              "--time-format dmy or mdy",
		header + "46035.58,1,1":                "--time-format seconds or days",
		"timestamp;duration;gpus\n0;1.234;1\n": "line 2: duration is \"1.234\": the mark may be",
	} {
		if _, err := Read(text, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
