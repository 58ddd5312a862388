#!/bin/sh
# Usage: build.sh ARGUMENTS-OF-PREPARE-TEMPLATE
# Makes this VM a template, tells Refit how that went, and powers off. Its inputs are the files beside it.
here=$(dirname "$0")
url=$(cat "$here/url")
login="Authorization: Bearer $(cat "$here/token")"
agent=/usr/local/bin/refit-agent
images=/var/tmp/refit-images
export HOME=/root

# Usage: fetch URL FILE [HEADER]. A download that is cut goes on where it ended.
fetch() {
  rm -f "$2"
  for _ in $(seq 30); do
    if command -v curl >/dev/null; then
      curl -fsSL -C - -o "$2" ${3:+-H "$3"} "$1" && return
    else
      wget -q -c -O "$2" ${3:+--header "$3"} "$1" && return
    fi
    sleep 3
  done
  echo "cannot download ${1%%\?*}"
  return 1
}

build() {
  # prepare-template clears cloud-init's state, which must have ended by then.
  cloud-init status --wait >/dev/null
  set -e
  for command in "$here"/command-*; do
    if [ -f "$command" ]; then
      echo "run ${command##*/}"
      sh -e "$command"
    fi
  done
  mkdir -p "$images" "${agent%/*}"
  while read -r sum address; do
    fetch "$address" "$images/$sum.tar"
    echo "$sum  $images/$sum.tar" | sha256sum --check --quiet
  done <"$here/archives"
  if [ -s "$here/archives" ]; then
    set -- "$@" "--images=$images"
  fi
  fetch "$url" "$agent" "$login"
  chmod 755 "$agent"
  "$agent" prepare-template "$@"
  rm -r "$images"
}

send() {
  if command -v curl >/dev/null; then
    curl -fsS -m 30 -o /dev/null -H "$login" --data-binary "@$here/report" "$url"
  else
    timeout 30 wget -q -O /dev/null --header "$login" --post-file "$here/report" "$url"
  fi
}

(build "$@") >"$here/log" 2>&1 </dev/null
echo $? >"$here/report"
# Warnings come last, and would crowd out the cause.
sed '/^Warning [A-Z]/,+1d' "$here/log" | tail -c 1500 >>"$here/report"
until send; do
  sleep 5
done
systemctl poweroff
