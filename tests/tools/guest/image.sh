#!/bin/sh
# Usage, in the guest: image.sh NAME SEARCH_PATH [PROGRAM...]
# Imports a container image like the worker's, with another PATH and further programs.
set -eu
name=$1 path=$2
shift 2
cd "$(mktemp -d)"
mkdir -p layer/bin layer/lib64
cp /usr/bin/busybox "$@" layer/bin
cp -L /lib64/ld-linux-x86-64.so.2 layer/lib64
tar -cf layer.tar -C layer .
cat >config.json <<END
{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=$path"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar -cf image.tar manifest.json config.json layer.tar
ctr -n k8s.io images import image.tar
