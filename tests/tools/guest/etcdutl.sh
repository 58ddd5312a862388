#!/bin/sh
# Usage: etcdutl.sh FOLDER
# Compiles FOLDER/etcdutl, which etcd's image holds and conda-forge lacks.
set -eu
mkdir -p "$1"
cd "$1"
go mod init etcdutl
go get go.etcd.io/etcd/etcdutl/v3@v3.5.21
CGO_ENABLED=0 go build -mod=mod -ldflags '-s -w' -o etcdutl go.etcd.io/etcd/etcdutl/v3
