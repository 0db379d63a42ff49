#!/usr/bin/env bash
# Shows Gangline at work on a sandbox, through kubectl. With KEEP=1 the cluster stays until Ctrl-C.
# DEMO_DIR names the sandbox's directory.
set -euo pipefail
cd "$(dirname "$0")/.."

dir=${DEMO_DIR:-.sandbox/demo}
examples=manifests/examples
# These keep kubectl away from ~/.kube.
export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/state/kubectl-cache KUBERC=off PATH=$PWD/bin:$PATH

step() { printf '\n== %s\n' "$*"; }

# show prints a command line and runs it.
show() {
  printf '\n$ %s\n' "$1"
  eval "$1"
}

# until_true waits for a command to succeed.
until_true() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    if ((SECONDS > deadline)) || ! kill -0 "$sandbox" 2>/dev/null; then
      echo "The demo gave up waiting for: $*. The logs are in $dir/logs." >&2
      kubectl get pods -o wide >&2
      exit 1
    fi
    sleep 0.3
  done
}

pods() { kubectl get pods -l "job-name in ($1)" --field-selector "status.phase=$2" -o name; }
first() { pods "$@" | sed -n 1p; }
running() { [[ $(pods "$1" Running | wc -l) -eq $2 ]]; }
# says succeeds once kubectl describe has the words for a waiting pod of the jobs.
says() {
  local pod
  pod=$(first "$1" Pending)
  [[ -n $pod && $(kubectl describe "$pod") == *"$2"* ]]
}
events() { show "kubectl describe $1 | sed -n '/^Events:/,\$p'"; }

start_cluster() {
  step "Starting real Kubernetes with four simulated GPU machines"
  local line
  exec 3< <(exec gangline-sandbox up --dir "$dir")
  sandbox=$!
  trap 'kill "$sandbox" 2>/dev/null; wait "$sandbox" || true' EXIT
  trap 'exit 130' INT TERM HUP
  while IFS= read -r line <&3; do
    echo "$line"
    [[ $line != ready ]] || return 0
  done
  exit 1
}

place_on_nvlink() {
  step "A Job with schedulerName: gangline starts whole, on NVLink-connected GPUs"
  show "kubectl apply -f $examples/job.yaml"
  until_true running train 2
  show "kubectl get pods -o wide"
  until_true eval '[[ $(kubectl describe job/train) == *Placed* ]]'
  events job/train
  step "The GPUs that the containers really received"
  show "cat $(printf %q "$dir/containers.jsonl")"
}

wait_with_a_reason() {
  step "A Job that cannot start whole holds nothing, and says why"
  show "kubectl apply -f $examples/nvlink-required.yaml"
  until_true says pretrain NVLink
  show "kubectl get pods"
  events "$(first pretrain Pending)"
}

hold_by_quota() {
  step "A quota follows the person who submits: user-a may hold 4 GPUs, and asks for 8"
  show "kubectl apply -f $examples/quota.yaml"
  show "kubectl create rolebinding user-a --clusterrole=edit --user=user-a"
  until_true kubectl auth can-i --quiet create jobs --as user-a
  show "kubectl apply -f $examples/sweep.yaml --as user-a"
  until_true running sweep-1,sweep-2 2
  until_true says sweep-1,sweep-2 "Over quota"
  show "kubectl get pods -l 'job-name in (sweep-1, sweep-2)'"
  events "$(first sweep-1,sweep-2 Pending)"
  until_true eval '[[ $(kubectl get userquotas) == *"4/4 (4 waiting)"* ]]'
  show "kubectl get userquotas"

  step "An administrator raises the quota, and the held job starts"
  show "kubectl patch userquota research --type merge -p '{\"spec\": {\"perUser\": {\"nvidia.com/gpu\": 8}}}'"
  until_true running sweep-1,sweep-2 4
  show "kubectl get pods -l 'job-name in (sweep-1, sweep-2)'"
}

ask_the_plugin() {
  step "kubectl gangline shows the line, and what stands in a job's way"
  until_true eval '[[ $(kubectl gangline queue) == *"1 waiting, 3 running"* ]]'
  show "kubectl gangline queue"
  until_true says pretrain "16 GPUs are free"
  show "kubectl gangline why pretrain"
}

point_to_the_plugin() {
  cat <<TEXT
  kubectl gangline queue                     # who waits, in order
  kubectl gangline why pretrain              # why it waits, and what would start now
  kubectl gangline console                   # jobs, quotas and GPUs in your browser
TEXT
}

finish() {
  if [[ -z ${KEEP:-} || $KEEP == 0 ]]; then
    step "Done; stopping the cluster"
    echo "To keep it and try a job of your own, run: make demo KEEP=1"
    printf 'Then look around with:\n\n'
    point_to_the_plugin
    return
  fi
  step "The cluster runs until you press Ctrl-C. In another terminal:"
  printf '\n  cd %q\n' "$PWD"
  cat <<TEXT
  export KUBECONFIG=$(printf %q "$(realpath "$KUBECONFIG")") PATH=\$PWD/bin:\$PATH
$(point_to_the_plugin)
  kubectl delete job train sweep-1 sweep-2   # frees the GPUs that pretrain waits for
  kubectl apply -f YOUR-JOB.yaml             # start from $examples/job.yaml

TEXT
  trap 'exit 0' INT
  # A shell acts on a signal only between commands, or while it waits.
  cat <&3 &
  wait $!
}

start_cluster
show "kubectl get gputopologies"
place_on_nvlink
wait_with_a_reason
hold_by_quota
ask_the_plugin
finish
