#!/usr/bin/env bash
# Starts the cluster, and then runs a command beside it. hack/test-cluster.sh has made this the first
# process of new namespaces, which stand for an administrator's machine.
#
# That machine is 10.90.0.254, and node-N is 10.90.0.N with its pods in 10.91.N.0/24. None has a
# default route. node-1 also runs the control plane and the cluster's DNS.
set -Eeuo pipefail
cd "$(dirname "$0")/../.."

export GANGLINE_CLUSTER=$PWD/.tools/cluster/run
# shellcheck source=test/cluster/node.sh
. test/cluster/node.sh
nodes=(1 2)

mkdir -p "$run"
mount -t tmpfs -o size=8g,mode=755 cluster "$run"
mkdir "$run"/{bin,logs,tmp}
ln -s "$HELM" "$run/bin/helm"
ln -s "$KUBERNETES/bin/kubectl" "$run/bin/"
export PATH=$source/bin:$run/bin:$PATH PREFIX=$run TMPDIR=$run/tmp KUBECONFIG=$run/admin/etc/kubernetes/admin.conf
export KUBECACHEDIR=$run/tmp KUBERC=off HELM_CACHE_HOME=$run/tmp HELM_CONFIG_HOME=$run/tmp HELM_DATA_HOME=$run/tmp
exec {terminal}>&2
trap '((BASH_SUBSHELL)) || tail -n 15 "$run"/logs/* >&$terminal' ERR

# The administrator's machine has the node's programs, and shares its temporary files with them.
start_admin() {
  local folder
  make_root admin
  for folder in /proc /sys /dev "$TMPDIR" "$prepared/base" "$prepared/trainer" "$prepared/nvidia" "$prepared/dra"; do
    mkdir -p "$run/admin$folder"
    mount --rbind "$folder" "$run/admin$folder"
  done
  on admin ip link set lo up
  on admin ip link add switch type bridge
  on admin ip address add 10.90.0.254/24 dev switch
  on admin ip link set switch up
  for phase in 'certs all' 'kubeconfig all'; do
    # shellcheck disable=SC2086 # A phase is two words.
    on admin kubeadm init phase $phase --config /etc/kubeadm.yaml >>"$run/logs/kubeadm.log" 2>&1
  done
  mv "$run/admin/etc/kubernetes/super-admin.conf" "$KUBECONFIG"
}

# make_image NAME ROOT [SETTING...] makes an image under the name of one that cannot be pulled here.
make_image() {
  local container
  if [[ $2 == /* ]]; then
    container=$(docker from scratch)
    docker copy -q "$container" "$2" /
  else
    container=$(docker from "$2")
  fi
  [[ $1 != */k8s-device-plugin:* ]] || docker copy -q "$container" "$prepared/nvidia/bin/nvidia-device-plugin" /usr/bin/
  [[ $1 != */dra-driver:* ]] || docker copy -q "$container" "$prepared/dra/bin" /usr/bin/
  docker config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:3}" "$container"
  docker commit -q --rm "$container" "$1"
}

make_images() {
  local base=docker.io/library/debian:trixie-slim cuda=docker.io/nvidia/cuda:12.8.1-base-ubuntu24.04 plugin
  plugin=$(awk '/ image: / {print $NF}' "$prepared/nvidia/nvidia-device-plugin.yml")
  make_image $base "$prepared/base"
  make_image localhost/pause:1 $base --entrypoint '["sleep", "infinity"]'
  # NVIDIA's images ask its runtime for every GPU.
  make_image $cuda "$prepared/trainer" --env NVIDIA_VISIBLE_DEVICES=all
  make_image "$plugin" $base --env NVIDIA_VISIBLE_DEVICES=all --entrypoint '["nvidia-device-plugin"]'
  make_image localhost/dra-driver:one $base
  for image in localhost/pause:1 $cuda "$plugin" localhost/dra-driver:one; do
    docker push "$image"
  done
}

echo "Starting two nodes."
start_admin
for n in "${nodes[@]}"; do
  start_node "$n"
done
for n in "${nodes[@]}"; do
  wait_for "node-$n's containerd" on "node-$n" ctr version
done
make_images >"$run/logs/images.log" 2>&1
wait_for "the API server" kubectl get serviceaccount default
kubectl create clusterrolebinding read-logs --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client >/dev/null
wait_for "the nodes" kubectl wait --for=condition=Ready --timeout=0 "${nodes[@]/#/node/node-}"
echo "The cluster is ready after $SECONDS seconds."

trap - ERR
"$@"
