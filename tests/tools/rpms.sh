#!/bin/sh
# Usage: rpms.sh FOLDER
# Writes FOLDER/rpm, a repository of signed packages that hold no file, and FOLDER/key.asc.
set -eu
mkdir -p "$1/rpm"
cd "$1"
work=$(mktemp -d)
export GNUPGHOME="$work"
trap 'gpgconf --kill gpg-agent; rm -r "$work"' EXIT

package() {
  printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: Test\nLicense: MIT\nBuildArch: noarch\n%s\n%%description\nTest\n%%files\n' \
    "$1" "$2" "${3-}" >"$work/spec"
  rpmbuild --quiet -bb --define "_topdir $work" --define "_dbpath $work/db" --define "_rpmdir $PWD/rpm" "$work/spec"
}
package library 1
package library 2
package tool 1 'Requires: library >= 1'
package tool 2 'Requires: library >= 2'
package containerd 1
package rival 1 'Conflicts: containerd'
package python3-dnf-plugin-versionlock 1
package cri-tools 1.33.0
package cri-tools 1.34.0
for version in 1.33 1.34; do
  package kubeadm $version.3 "Requires: cri-tools >= $version"
  package kubelet $version.3
  package kubectl $version.3
done
package runc 1
package a-runtime-whose-name-is-too-long-for-one-row-of-the-table-that-dnf-prints 1 'Obsoletes: runc < 2'

gpg --quiet --batch --passphrase '' --quick-gen-key Repository rsa2048 sign never
gpg --armor --export >key.asc
rpmsign --define "__gpg $(command -v gpg)" --define '_gpg_name Repository' --define "_dbpath $work/db" --addsign rpm/noarch/*.rpm
createrepo_c --quiet rpm
