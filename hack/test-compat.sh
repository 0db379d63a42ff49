#!/usr/bin/env bash
# Runs the main scenarios against the oldest release of Kubernetes that Gangline supports. Its servers
# come from conda-forge, unless KUBERNETES_BIN names a folder that has them.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z ${KUBERNETES_BIN:-} ]] && command -v micromamba >/dev/null; then
  KUBERNETES_BIN=$(hack/kubernetes-1.34.sh)/bin
fi
bin=${KUBERNETES_BIN:-}
if [[ -z $bin || ! -x $bin/kube-apiserver ]]; then
  echo "Install micromamba, or set KUBERNETES_BIN to a folder with kube-apiserver, kube-controller-manager and kube-scheduler." >&2
  exit 1
fi

scenarios=(
  TestSandboxRunsTheReleaseThatWasAskedFor
  TestJobStartsWholeOnLinkedGPUs
  TestInterleavedGangsDoNotShareTheRoom
  TestEightOneGPUPodsShareANodeAndGetTheirOwnGPUs
  TestNVLinkPolicies
  TestPlansHonourKubernetesFilters
  TestPodIsStampedWithItsSubmitterWhateverItClaims
  TestStampsCannotBeChanged
  TestWorkThatDoesNotNameGanglineIsAcceptedInAnyShape
  TestAnAgentMayChangeOnlyItsOwnRecords
  TestQuotaEditsStartGangsAndKillNothing
  TestJobThatCanNeverFitIsRefusedAndOneThatMustWaitIsWarned
  TestPreemptionTakesAWholeGangAndKeepsItsGPUs
  TestTrainingJobStartsAsOneGangAndCleansUpAfterItsTrainers
  TestClaimsGetCardsBesideTheirGPUs
  TestASharedClaimIsAllocatedAndChargedOnce
  TestTwoPluginsAreNoticedAndANodeCanChangeToObserve
  TestHelmInstallsUpgradesAndUninstalls
)
for scenario in "${scenarios[@]}"; do
  grep -q "^func $scenario(" test/e2e/*_test.go || { echo "test/e2e has no $scenario." >&2 && exit 1; }
done
"$bin/kube-apiserver" --version
GANGLINE_SANDBOX_KUBERNETES=$(realpath "$bin") GANGLINE_E2E_BUILT=1 \
  go test -vet=off -ldflags='-s -w' -count=1 -timeout=15m -run "^($(IFS='|' && echo "${scenarios[*]}"))\$" ./test/e2e 2>&1 | hack/quiet-cgo.sh
