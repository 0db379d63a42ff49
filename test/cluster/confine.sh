#!/usr/bin/env bash
# confine.sh ROOT boots a node from a folder, in namespaces and cgroups of its own. The node can
# change none of the kernel's settings but those of its own network.
set -euo pipefail

root=$1
name=${root##*/}

if (($$ != 1)); then
  for group in $CGROUPS; do
    for folder in "$group" "$group/$name"; do
      mkdir -p "$folder"
      if [[ -e $folder/cgroup.controllers ]]; then
        [[ $folder != "$group" ]] || sed 's/[^ ]*/+&/g' "$folder/cgroup.controllers" >"$folder/cgroup.subtree_control"
      elif [[ -e $folder/cpuset.cpus ]]; then
        cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
        cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
      fi
    done
    echo $$ >"$group/$name/cgroup.procs"
  done
  exec unshare --mount --net --pid --uts --ipc --cgroup --fork "$0" "$root"
fi

# /proc is still the administrator's, so this is the number by which they know the node.
read -r pid _ </proc/self/stat
echo "$pid" >"$root.pid"
hierarchies=$(cut -d : -f 2 /proc/self/cgroup)
cd "$root"

mount -t proc proc proc
echo "$name" >proc/sys/kernel/hostname
mount --bind proc/sys/net proc/sys/net
mount --rbind -o ro proc/sys proc/sys
# The kubelet wants these settings, and is shown them instead of being let to make them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "proc/sys/${setting%=*}"
done
echo 1 >proc/sys/net/ipv4/ip_forward

mount -t sysfs -o ro sysfs sys
if [[ -z $hierarchies ]]; then
  mount -t cgroup2 cgroup2 sys/fs/cgroup
  # A group that hands controllers down may hold no process itself.
  mkdir sys/fs/cgroup/system
  for process in $(<sys/fs/cgroup/cgroup.procs); do
    echo "$process" >sys/fs/cgroup/system/cgroup.procs
  done
else
  mount -t tmpfs cgroups sys/fs/cgroup
  for controllers in $hierarchies; do
    mkdir "sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "sys/fs/cgroup/${controllers#name=}"
  done
fi

mount -t tmpfs -o mode=755 run run
mount -t tmpfs -o mode=755 dev dev
mkdir dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
device() { mknod -m 666 "dev/$1" c "$2" "$3"; }
device null 1 3 && device zero 1 5 && device full 1 7 && device random 1 8 && device urandom 1 9 && device tty 5 0
# The kubelet reads the kernel's log, which is the host's.
device kmsg 1 3
device nvidiactl 195 255 && device nvidia-uvm 510 0 && device nvidia-uvm-tools 510 1
for minor in {0..7}; do
  device "nvidia$minor" 195 "$minor"
done

mkdir host
pivot_root . host
export PATH=/opt/kubernetes/bin:/usr/sbin:/usr/bin
hash -r
umount -l /host
rmdir /host
mount --make-rshared /
exec env -i "PATH=$PATH" bash /etc/init.sh
