#!/usr/bin/env bash
# Fuzzes each parser for FUZZTIME, all at the same time and with one worker each. Go saves an input
# that fails in the package's testdata/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

runs=()
for package in internal/master internal/cli/simulate/trace pkg/topology; do
  # Shrinking a merely new input may take a minute by default, in which nothing else is tried.
  nice -n 19 go test -vet=off -ldflags='-s -w' -run '^$' -fuzz . -fuzztime "${FUZZTIME:-10m}" -fuzzminimizetime 200x -parallel 1 "./$package" 2>&1 |
    while IFS= read -r line; do echo "${package##*/}: $line"; done &
  runs+=($!)
done

status=0
for run in "${runs[@]}"; do
  wait "$run" || status=1
done
exit $status
