#!/bin/sh
# Usage: build-tree.sh FOLDER
# Makes a minimal Debian 12 with systemd, the package's dependencies and what .NET needs.
set -eu

here=$(dirname "$0")
sources=/etc/apt/sources.list.d/debian.sources
[ -f "$sources" ] || sources=/etc/apt/sources.list

# Unpacking takes most of the time, so nothing is synced and no documents are kept.
mmdebstrap --quiet --variant=essential \
	--include=systemd,libbpf1,libdw1,libinih1,libjansson4,libmicrohttpd12,libssl3,libstdc++6,libwslay1 \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	bookworm "$1" "$sources"

cp "$here/agent.service" "$1/etc/systemd/system/"
cp "$here/agent.sh" "$1/usr/local/sbin/agent"
