#!/bin/sh
# Usage: kubernetes.sh FOLDER VERSION PROGRAM...
# Compiles programs of a Kubernetes release that conda-forge lacks, from its Go module.
set -eu
folder=$1 version=$2
shift 2
mkdir -p "$folder/source"
cd "$folder/source"
go mod init kubernetes

# The module finds its libraries in a folder that its archive leaves out. Each is also a module, of major version 0.
requirements=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$version")
sed -n 's|^\s*\(k8s.io/[^ ]*\) => ./staging.*|\1|p' "$requirements" | while read -r library; do
  go mod edit -replace "$library=$library@v0.${version#v1.}"
done
go mod edit -require "k8s.io/kubernetes@$version"

stamps='-s -w'
for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
  stamps="$stamps -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=$(echo "$version" | cut -d. -f2)"
done
for program; do
  CGO_ENABLED=0 go build -mod=mod -gcflags=all=-dwarf=false -ldflags "$stamps" -o "../$program" "k8s.io/kubernetes/cmd/$program"
done
rm -r "$folder/source"
