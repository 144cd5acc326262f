#!/bin/sh
# Usage: build-kernel.sh FOLDER METAPACKAGE
# Leaves the Debian kernel of METAPACKAGE in FOLDER/vmlinuz, and in FOLDER/initrd what boots it from the
# 9p share "root", under an overlay in memory.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1/unpacked" "$1/initramfs/bin"
cd "$1"

case $2 in
*-arm64*)
	export DEPENDENCIES=no
	"$here/../../../scripts/unpack-arm64" unpacked "$2" busybox-static
	"$here/../../../scripts/unpack-arm64" unpacked \
		"$(sed -n 's/^Depends: \(linux-image[^ ]*\).*/\1/p' unpacked/var/lib/dpkg/status)"
	cp unpacked/bin/busybox initramfs/bin/
	;;
*)
	apt-get download -qq "$(apt-cache depends "$2" | sed -n 's/^ *Depends: //p' | head -1)"
	dpkg-deb -x linux-image-*.deb unpacked
	cp /bin/busybox initramfs/bin/
	;;
esac
[ -d unpacked/lib/modules ] || ln -s usr/lib unpacked/lib
version=$(ls unpacked/lib/modules)
depmod -b unpacked "$version"

modprobe -d unpacked -S "$version" -a --show-depends virtio_pci 9pnet_virtio 9p overlay |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
	while read -r module; do
		xzcat --force "$module" >"initramfs/$(basename "$module" .xz)"
		basename "$module" .xz
	done >initramfs/modules
cp "$here/init.sh" initramfs/init
(cd initramfs && find . | cpio --quiet -o -H newc) >initrd
mv "unpacked/boot/vmlinuz-$version" vmlinuz
rm -rf unpacked initramfs linux-image-*.deb
