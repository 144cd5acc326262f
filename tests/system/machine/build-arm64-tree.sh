#!/bin/sh
# Usage: build-arm64-tree.sh FOLDER [PACKAGE]...
# Makes a Debian 12 for arm64 like that of build-tree.sh. The host cannot run its packages' scripts, so the
# few files that they would make are made here.
set -eu

here=$(dirname "$0")
"$here/../../../scripts/unpack-arm64" "$@" '?essential' systemd curl \
	libbpf1 libdw1 libjansson4 libmicrohttpd12 libssl3 libstdc++6 libwslay1

cp "$1/usr/share/base-passwd/passwd.master" "$1/etc/passwd"
cp "$1/usr/share/base-passwd/group.master" "$1/etc/group"
touch "$1/etc/machine-id"
cp "$here/agent.service" "$1/etc/systemd/system/"
install -D "$here/agent.sh" "$1/usr/local/sbin/agent"
