#!/bin/sh
# Runs a command as on another machine. Start it in new network, mount and process namespaces.
#   host.sh FOLDER ADDRESS VISIBLE... -- COMMAND...
# The command sees the system's programs, each VISIBLE path, and FOLDER/tmp as /tmp.
set -eu
folder=$1 address=$2 root=$1/root
shift 2

echo "in the namespaces"
read -r _ # By now eth0 is plugged in.
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up

mkdir -p "$root"
mount -t tmpfs tmpfs "$root"
mkdir "$root/tmp" "$root/proc"
mount --bind "$folder/tmp" "$root/tmp"
mount -t proc proc "$root/proc"
show() {
    if [ -d "$1" ]; then
        mkdir -p "$root$1"
        mount --rbind "$1" "$root$1"
    fi
}
for path in /bin /dev /etc /lib /lib64 /sys /usr; do show "$path"; done
while [ "$1" != -- ]; do
    show "$1"
    shift
done
shift
exec chroot "$root" "$@" >"$folder/log" 2>&1
