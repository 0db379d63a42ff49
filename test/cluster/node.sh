# shellcheck shell=bash
# How a node is made and started. up.sh and bin/join-node read this, in the repository's root.

source=$PWD/test/cluster
prepared=$PWD/.tools/cluster
run=$GANGLINE_CLUSTER
possible_nodes=(1 2 3)
driver_version=580.65.06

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

# install_driver N lays the driver out as Debian's packages do on node-1, behind absolute links, and
# as NVIDIA's own do on the others.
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
  local name=node-$1 root=$run/node-$1 other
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
$(for other in "${possible_nodes[@]}"; do ((other == $1)) || echo "route add 10.91.$other.0/24 via 10.90.0.$other"; done)
route add 10.96.0.0/16 dev eth0
END
}
