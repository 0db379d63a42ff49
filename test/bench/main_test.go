package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The benchmark is not run with the tests, so this keeps it from rotting.
func TestWorkloadsRunOnATinyCluster(t *testing.T) {
	if _, err := os.Stat("../../bin/gangline-sandbox"); err != nil {
		t.Skip("run make build first")
	}
	for _, c := range []struct {
		name, flags string
		rows        []string
	}{
		{"every scheduler binds 16 pods in whole gangs", "-workload=fill", []string{
			`fill \| gangline \| 1 \| \d+ \| 16 \| 0`, `fill \| limit \| 1 \| \d+ \| 16 \| 0`,
			`fill \| no-gangs \| 1 \| \d+ \| 16 \| 0`, `fill \| native \| 1 \| \d+ \| 16 \| 0`,
		}},
		{"the claims of 8 pods are allocated as planned", "-workload=claims -scheduler=gangline", []string{`claims \| gangline \| 1 \| \d+ \| 8 \| 0`}},
		{"the Job controller makes 8 pods", "-workload=submit -scheduler=gangline", []string{`submit \| gangline \| 1 \| \d+ \| 8`}},
		{"probes are timed beside the odd jobs", "-workload=hostile -window=1s -warm-up=0", []string{`hostile \| gangline \| 1 \| \S+ \| \d+ \| \d+ \| [1-9]\d*`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var out strings.Builder
			if err := run(t.Context(), strings.Fields("-bin=../../bin -scale=0.004 -runs=1 "+c.flags), &out); err != nil {
				t.Fatalf("%v\n%s", err, &out)
			}
			for _, row := range c.rows {
				if !regexp.MustCompile(`\| ` + row + ` \|`).MatchString(out.String()) {
					t.Errorf("no row is like %s:\n%s", row, &out)
				}
			}
		})
	}
}
