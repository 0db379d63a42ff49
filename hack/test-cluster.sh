#!/usr/bin/env bash
# Runs the tests in test/cluster on two nodes with real containers. Given a command, it runs that
# instead, beside the same cluster: try bash. RUN picks tests, as go test -run does.
#
# All of it lives in namespaces of its own, with no route out, and on a file system in memory. Only
# its cgroups show on the host, and they are removed at the end.
set -euo pipefail
cd "$(dirname "$0")/.."

if ((EUID != 0)); then
  echo "This needs root, to run a kubelet and containers. It changes nothing outside its own namespaces and .tools/." >&2
  exit 1
fi
for program in debootstrap micromamba unshare nsenter "${HELM:-helm}"; do
  command -v "$program" >/dev/null || { echo "This needs $program. Please install it." >&2 && exit 1; }
done

KUBERNETES=$(hack/kubernetes-1.34.sh)
test/cluster/prepare.sh 2>&1 | hack/quiet-cgo.sh
if (($# == 0)); then
  go test -c -vet=off -ldflags='-s -w' -o .tools/cluster/tests ./test/cluster
  set -- .tools/cluster/tests -test.v -test.failfast -test.timeout=25m -test.run="${RUN:-}"
fi

# With cgroup v1 there is a group in each hierarchy, below the one that limits this process.
groups=()
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  groups=("/sys/fs/cgroup/gangline-cluster-$$")
else
  while IFS=: read -r _ controllers path; do
    [[ -z $controllers ]] || groups+=("/sys/fs/cgroup/${controllers#name=}${path%/}/gangline-cluster-$$")
  done </proc/self/cgroup
fi
remove_groups() {
  local group
  for group in "${groups[@]}"; do
    # A group is busy until the kernel has done with the processes that were killed.
    for _ in {1..100}; do
      [[ -d $group ]] || continue 2
      find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
    done
    echo "The cgroup $group could not be removed." >&2
    exit 1
  done
}
# When the first process of a PID namespace ends, so do all the others, and with them their mounts.
trap '{ kill -KILL $(jobs -p) && wait; } 2>/dev/null || true; remove_groups' EXIT
CGROUPS=${groups[*]} KUBERNETES=$KUBERNETES HELM=$(command -v "${HELM:-helm}") \
  unshare --mount --net --pid --ipc --mount-proc --fork --kill-child test/cluster/up.sh "$@" <&0 &
wait $!
