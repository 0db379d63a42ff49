#!/usr/bin/env bash
# Runs every test against the binaries in bin/. Packages that import nothing from k8s.io run under
# the race detector; for the others it would mean compiling Kubernetes a second time.
set -euo pipefail
cd "$(dirname "$0")/.."

tests=$(go list -test -f '{{.ImportPath}} {{.Deps}}' ./... | grep '^[^ ]*\.test ')
packages() { sed 's/\.test .*//' | grep -v '/test/e2e$'; }
light=$(grep -v 'k8s\.io/' <<<"$tests" | packages)
heavy=$(grep 'k8s\.io/' <<<"$tests" | packages)
# The planner starts no goroutine, and its property tests would take minutes under the detector.
heavy+=" $(grep -E '/(pkg/gang.*|internal/cli/simulate)$' <<<"$light")"
light=$(grep -vE '/(pkg/gang.*|internal/cli/simulate)$' <<<"$light")

# make lint runs go vet, which here would analyse all of Kubernetes before the first test.
run() { go test -vet=off -ldflags='-s -w' "$@" 2>&1 | hack/quiet-cgo.sh; }

status=0
# shellcheck disable=SC2086 # The lists are meant to be split.
{
  run -race $light || status=1
  run $heavy || status=1
}
echo "Running the end-to-end tests on a sandbox; this takes some minutes."
# Go's test cache cannot see the binaries that these tests run.
GANGLINE_E2E_BUILT=1 run -count=1 -timeout=60m ./test/e2e || status=1
exit $status
