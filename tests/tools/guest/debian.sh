#!/bin/sh
# Usage: debian.sh FOLDER [MIRROR]
# Writes an apt repository with Debian's own packages of what a node needs.
set -eu
folder=$1
shift
mkdir -p "$folder"

tools='containerd containernetworking-plugins conntrack iptables curl cloud-guest-utils'
mmdebstrap --variant=apt --architectures=amd64 --dpkgopt=force-unsafe-io \
  --customize-hook="chroot \"\$1\" apt-get install -y --download-only $tools" \
  --customize-hook="sync-out /var/cache/apt/archives '$folder'" \
  trixie /dev/null "$@"
cd "$folder"
for deb in *[%+~]*.deb; do
  mv "$deb" "$(echo "$deb" | tr '%+~' _)"
done
apt-ftparchive packages . >Packages
apt-ftparchive release . >../Release
mv ../Release .
