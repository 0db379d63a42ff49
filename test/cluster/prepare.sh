#!/usr/bin/env bash
# Fetches and builds what the cluster is made of, into .tools/cluster. What is there already is kept.
#
#   base, trainer   Debian's smallest root, and that with Python: what the images are made from
#   node            a node's root, with containerd and etcd
#   nvidia          NVIDIA's device plugin, its manifest, and the container toolkit
#   dra             the kubelet plugin of NVIDIA's DRA driver, and its chart
#   nvml.h          NVML's header, for the stand-in driver
set -euo pipefail
cd "$(dirname "$0")/../.."

plugin=github.com/NVIDIA/k8s-device-plugin
plugin_version=v0.20.2
dra=sigs.k8s.io/dra-driver-nvidia-gpu
dra_version=v0.0.0-20260501153326-b77ab3ca37c7
toolkit=github.com/NVIDIA/nvidia-container-toolkit

repo=$PWD
mkdir -p .tools/cluster
cd .tools/cluster

# once NAME COMMAND... has the command make NAME.new, so that an interrupted run leaves no half of NAME.
once() {
  [[ ! -e $1 ]] || return 0
  echo "Preparing the cluster: $1"
  rm -rf "$1.new"
  if ! "${@:2}" >"$1.log" 2>&1; then
    tail -n 30 "$1.log" >&2
    return 1
  fi
  mv "$1.new" "$1"
}

# Installers mount /proc and may start daemons. Neither outlasts these namespaces.
apart() { unshare --mount --pid --fork --kill-child "$@"; }

derive() {
  cp -a base "$1" &&
    apart chroot "$1" env DEBIAN_FRONTEND=noninteractive sh -c \
      'apt-get update -qq && apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@" && apt-get clean' sh "${@:2}"
}

bootstrap() { apart debootstrap --variant=minbase trixie base.new && rm base.new/var/cache/apt/archives/*.deb; }

# A module that starts from Gangline's requirements shares its compiled packages.
nvidia() (
  mkdir -p nvidia.new/module && cd nvidia.new/module && cp "$repo"/go.{mod,sum} . &&
    go get "$plugin/cmd/nvidia-device-plugin@$plugin_version" &&
    go build -mod=mod -buildvcs=false -ldflags='-s -w' -o ../bin/ \
      "$plugin/cmd/nvidia-device-plugin" "$toolkit"/cmd/nvidia-{cdi-hook,container-runtime,ctk} &&
    cp "$(go list -m -f '{{.Dir}}' $plugin)/deployments/static/nvidia-device-plugin.yml" ..
)

source_of() { go mod download "$1" && go list -m -f '{{.Dir}}' "$1"; }

# The driver is written for the package kubeletplugin of Kubernetes 1.36, whose interface has changed
# since. It gets that package beside the rest of Gangline's release, or Go would compile client-go again.
dra() (
  local library=k8s.io/dynamic-resource-allocation driver
  mkdir -p dra.new/module && cd dra.new/module && cp "$repo"/go.{mod,sum} . &&
    driver=$(source_of "$dra@$dra_version") &&
    cp -r --no-preserve=mode "$(source_of $library)" library && rm -r library/kubeletplugin &&
    cp -r --no-preserve=mode "$(source_of $library@v0.36.0)/kubeletplugin" library/ &&
    go mod edit -replace $library=./library -require "$dra@$dra_version" &&
    go build -mod=mod -buildvcs=false -o ../bin/ \
      -ldflags="-s -w -X $dra/internal/info.version=$(awk '$1 == "VERSION" {print $3}' "$driver/versions.mk")" "$dra/cmd/gpu-kubelet-plugin" &&
    cp "$driver/hack/kubelet-plugin-prestart.sh" ../../nvidia/bin/nvidia-cdi-hook ../bin/ &&
    cp -r --no-preserve=mode "$driver/deployments/helm/dra-driver-nvidia-gpu" ../chart
)

once base bootstrap
once trainer derive trainer.new python3
once node derive node.new containerd etcd-server nftables iproute2 buildah netavark procps
once nvidia nvidia
once dra dra
install -m 644 "$(go -C "$repo" list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml/nvml.h" .
