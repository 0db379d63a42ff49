#!/usr/bin/env bash
# Starts the cluster, and then runs a command beside it. hack/test-cluster.sh has made this the first
# process of new namespaces, which stand for an administrator's machine.
#
# That machine is 10.90.0.254, and node-N is 10.90.0.N with its pods in 10.91.N.0/24. None has a
# default route. node-1 also runs the control plane and the cluster's DNS.
set -Eeuo pipefail
cd "$(dirname "$0")/../.."

source=$PWD/test/cluster
prepared=$PWD/.tools/cluster
export GANGLINE_CLUSTER=$prepared/run
run=$GANGLINE_CLUSTER
nodes=(1 2)
driver_version=580.65.06

mkdir -p "$run"
mount -t tmpfs -o size=8g,mode=755 cluster "$run"
mkdir "$run"/{bin,logs,tmp}
ln -s "$HELM" "$run/bin/helm"
ln -s "$KUBERNETES/bin/kubectl" "$run/bin/"
export PATH=$source/bin:$run/bin:$PATH PREFIX=$run TMPDIR=$run/tmp KUBECONFIG=$run/admin/etc/kubernetes/admin.conf
export KUBECACHEDIR=$run/tmp KUBERC=off HELM_CACHE_HOME=$run/tmp HELM_CONFIG_HOME=$run/tmp HELM_DATA_HOME=$run/tmp
exec {terminal}>&2
trap '((BASH_SUBSHELL)) || tail -n 15 "$run"/logs/* >&$terminal' ERR

# wait_for WHAT COMMAND...
wait_for() {
  local deadline=$((SECONDS + 180))
  until "${@:2}" >"$run/logs/wait.log" 2>&1; do
    ((SECONDS < deadline)) || { echo "Gave up waiting for $1." >&2 && return 1; }
    sleep 0.3
  done
}

# make_root NAME makes a writable copy of the prepared root, with Kubernetes in it.
make_root() {
  local root=$run/$1
  mkdir -p "$root"{,.upper,.work,.var}
  mount -t overlay -o "lowerdir=$prepared/node,upperdir=$root.upper,workdir=$root.work" "$1" "$root"
  mkdir -p "$root"/{opt/kubernetes,logs}
  mount --bind -o ro "$KUBERNETES" "$root/opt/kubernetes"
  # The layers of containers cannot lie on an overlay.
  mount --bind "$root.var" "$root/var/lib"
  mount --bind "$run/logs" "$root/logs"
  cp -r "$source/etc" "$root/"
  : >"$root/etc/resolv.conf"
}

# The administrator's machine has the node's programs, and shares its temporary files with them.
start_admin() {
  local folder
  make_root admin
  for folder in /proc /sys /dev "$TMPDIR" "$prepared/base" "$prepared/trainer" "$prepared/nvidia"; do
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

# install_driver N lays the driver out as Debian's packages do on node-1, behind absolute links, and
# as NVIDIA's own do on node-2.
install_driver() {
  local root=$run/node-$1 libraries programs=/usr/bin name
  libraries=/usr/lib/$(uname -m)-linux-gnu
  if (($1 == 1)); then
    for name in libcuda.so.1 libnvidia-ml.so.1; do
      ln -s "$libraries/nvidia/current/$name" "$root/etc/alternatives/$name"
      ln -s "/etc/alternatives/$name" "$root$libraries/$name"
    done
    ln -s /usr/lib/nvidia/current/nvidia-smi "$root/etc/alternatives/nvidia-smi"
    ln -s /etc/alternatives/nvidia-smi "$root/usr/bin/nvidia-smi"
    libraries+=/nvidia/current programs=/usr/lib/nvidia/current
  fi
  mkdir -p "$root$libraries" "$root$programs"
  cc -shared -fPIC -I"$prepared" -DNODE="$1" -DVERSION="\"$driver_version\"" -Wl,-soname,libnvidia-ml.so.1 \
    -o "$root$libraries/libnvidia-ml.so.$driver_version" "$source/driver/nvml.c"
  cc -shared -Wl,-soname,libcuda.so.1 -o "$root$libraries/libcuda.so.$driver_version" -x c /dev/null
  cc -I"$prepared" -o "$root$programs/nvidia-smi" "$source/driver/nvidia-smi.c" "$root$libraries/libnvidia-ml.so.$driver_version"
  chroot "$root" ldconfig -n "$libraries"
  chroot "$root" ldconfig
  cp "$prepared"/nvidia/bin/nvidia-{cdi-hook,container-runtime,ctk} "$root/usr/bin/"
}

start_node() {
  local name=node-$1 root=$run/node-$1 other=$((3 - $1))
  make_root "$name"
  install_driver "$1"
  cp -r "$run/admin/etc/kubernetes" "$root/etc/"
  on admin kubeadm kubeconfig user --config /etc/kubeadm.yaml --org system:nodes --client-name "system:node:$name" \
    >"$root/etc/kubernetes/kubelet.conf" 2>>"$run/logs/kubeadm.log"
  sed -i "s/NODE/$1/" "$root/etc/cni/net.d/pods.conflist"
  "$source/confine.sh" "$root" >"$run/logs/$name.log" 2>&1 &
  wait_for "$name to boot" test -e "$root/etc/booted"
  on admin ip link add "$name" master switch up type veth peer name eth0 netns "$(<"$root.pid")"
  on "$name" ip -batch - <<END
link set lo up
address add 10.90.0.$1/24 dev eth0
link set eth0 up
route add 10.91.$other.0/24 via 10.90.0.$other
route add 10.96.0.0/16 dev eth0
END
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
  for image in localhost/pause:1 $cuda "$plugin"; do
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
