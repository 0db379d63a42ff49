#!/usr/bin/env bash
# Runs every test against the binaries in bin/. With the argument race it runs only those that run
# under the race detector, which need no binaries.
set -euo pipefail
cd "$(dirname "$0")/.."

tests=$(go list -test -f '{{.ImportPath}} {{.Deps}}' ./... | grep '^[^ ]*\.test ' | grep -v '^[^ ]*/test/e2e\.test ')
packages() { sed 's/\.test .*//'; }

# The detector compiles every dependency again. It gets the packages that hold the controller's and
# the scheduler's shared state, and those that import nothing from k8s.io. The planner is left out:
# it starts no goroutine, and its property tests would take minutes.
shared=$(grep -E '^[^ ]*/internal/(controller[^ ]*|usage|scheduler/(estimator|record|report|watch))\.test ' <<<"$tests")
if grep 'k8s\.io/kubernetes/' <<<"$shared" | packages | grep . >&2; then
  echo "These packages import k8s.io/kubernetes, which takes too long to compile for the race detector." >&2
  exit 1
fi
raced="$(packages <<<"$shared")
$(grep -v 'k8s\.io/' <<<"$tests" | packages | grep -vE '/(pkg/gang.*|internal/cli/simulate)$')"
others=$(packages <<<"$tests" | grep -vxF "$raced")

# Libraries are instrumented too, but compile much faster without inlining and debug information.
race=(-race -gcflags='all=-l -dwarf=false' -gcflags='std=' -gcflags='./...=')

# make lint runs go vet, which here would analyse all of Kubernetes before the first test.
run() { go test -vet=off -ldflags='-s -w' "$@" 2>&1 | hack/quiet-cgo.sh; }

# end_to_end deals the tests out to two sandboxes, since each test spends much of its time waiting.
# Go's test cache cannot see the binaries that they run.
end_to_end() {
  local names half halves=() failed=0
  export GANGLINE_E2E_BUILT=1
  names=$(run -list '^Test' ./test/e2e) || { echo "$names"; return 1; }
  for half in 0 1; do
    GANGLINE_E2E_DIR=${GANGLINE_E2E_DIR:+$GANGLINE_E2E_DIR-$half} run -count=1 -timeout=60m ./test/e2e \
      -run "^($(awk -v half=$half '/^Test/ && NR % 2 == half' <<<"$names" | paste -sd '|'))\$" &
    halves+=($!)
  done
  for half in "${halves[@]}"; do
    wait "$half" || failed=1
  done
  return $failed
}

status=0
# shellcheck disable=SC2086 # The lists are meant to be split.
{
  if [[ ${1-} != race ]]; then
    # The end-to-end tests mostly wait, so the detector's packages compile on the CPU that they leave.
    # The last step reports any error.
    nice -n 19 go list -export -deps -test "${race[@]}" $raced >/dev/null 2>&1 &
    trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

    run $others || status=1
    echo "Running the end-to-end tests on two sandboxes; this takes some minutes."
    end_to_end || status=1
    wait
  fi
  echo "Running the tests under the race detector."
  run "${race[@]}" $raced || status=1
}
exit $status
