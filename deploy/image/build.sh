#!/bin/sh
# Writes the container image as an archive, without a container engine. Needs mmdebstrap and go.
# Usage: deploy/image/build.sh ARCHIVE NAME:TAG FOLDER_OF_PROGRAMS
set -eu
archive=$(realpath "${1:?name the archive}")
tag=${2:?name the image}
programs=${3:?name the folder that holds refit and refit-agent}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# On a host that is not Debian there is none, and mmdebstrap takes its own default.
# shellcheck disable=SC2016 # The variable is apt's.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)

# ssh is for the hosts driver, and refuses to run as a user that has no name.
# The last hook removes what mmdebstrap copies from the host that builds.
# shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1.
mmdebstrap --quiet --variant=essential --include=ca-certificates,openssh-client \
  --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='chroot "$1" useradd --uid 65532 --no-create-home --shell /usr/sbin/nologin refit' \
  --customize-hook='rm -f "$1/etc/hostname" "$1/etc/resolv.conf" "$1/etc/apt/sources.list"' \
  trixie "$work/system.tar" ${mirror:+"$mirror"}

install -D --strip --target-directory "$work/programs/usr/local/bin" "$programs/refit" "$programs/refit-agent"
tar --create --file "$work/programs.tar" --directory "$work/programs" --owner=0 --group=0 --sort=name usr

cd "$(dirname "$0")"
go run . "$archive" "$tag" "$work/system.tar" "$work/programs.tar"
