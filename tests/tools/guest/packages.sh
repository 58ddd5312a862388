#!/bin/sh
# Usage: packages.sh FOLDER PROGRAMS VERSION
# Writes FOLDER/deb, a signed apt repository laid out as Kubernetes' own for one minor.
set -eu
mkdir -p "$1/deb"
cd "$1/deb"
version=${3#v}-1.1
for name in kubeadm kubelet kubectl cri-tools; do
  mkdir -p tree/DEBIAN tree/usr/bin
  printf 'Package: %s\nVersion: %s\nArchitecture: amd64\nMaintainer: Refit\nDescription: Test\n' $name "$version" >tree/DEBIAN/control
  [ $name != kubeadm ] || echo "Depends: cri-tools (>= $version)" >>tree/DEBIAN/control
  [ $name = cri-tools ] || cp "$2/$name" tree/usr/bin
  # Unpacking is slow under emulation.
  dpkg-deb -Znone --root-owner-group --build tree .
  rm -r tree
done
apt-ftparchive --no-md5 --no-sha1 --no-sha512 packages . >Packages
apt-ftparchive release . >../Release
mv ../Release .
sqop generate-key repository >../secret
sqop extract-cert <../secret >Release.key
sqop sign ../secret <Release >Release.gpg
rm ../secret
