#!/bin/busybox sh
# shellcheck shell=dash
# The virtual machine's first process: mounts the shared folders and hands over to systemd.
set -eu

/bin/busybox --install -s /bin
while read -r module; do
	insmod "/$module"
done </modules

share() {
	mkdir -p "$2"
	mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

mkdir /memory /merged
share root /lower ro,cache=loose
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/lower,upperdir=/memory/upper,workdir=/memory/work root /merged
share testbed /merged/opt/testbed ro,cache=loose
share exchange /merged/exchange cache=mmap

exec switch_root /merged /lib/systemd/systemd
