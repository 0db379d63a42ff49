#!/usr/bin/env bash
# Prints the folder that holds the oldest release of Kubernetes that Gangline supports, and what a
# cluster of it needs. They are installed from conda-forge the first time.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.tools/kubernetes-1.34
if [[ ! -x $prefix/bin/kubelet ]]; then
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge kubernetes=1.34 coredns cni-plugins >&2
fi
echo "$prefix"
