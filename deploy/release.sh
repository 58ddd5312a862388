#!/bin/sh
# Writes a release's files into FOLDER: the chart, and a clusterctl provider. Needs helm.
# Usage: deploy/release.sh FOLDER IMAGE_REPOSITORY
set -eu
root=$(dirname "$0")/..
folder=${1:?name a folder}
image=${2:?name the image repository}

mkdir -p "$folder"
helm package "$root/deploy/chart" --destination "$folder"
cp "$root/deploy/clusterctl/metadata.yaml" "$folder"
# `clusterctl delete` removes a ClusterRole only if its name starts with the namespace's, as in refit-viewer.
{
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: refit\n'
  helm template refit "$root/deploy/chart" --namespace refit --kube-version 1.32.0 \
    --set-string "image.repository=$image"
} > "$folder/infrastructure-components.yaml"
for template in "$root"/examples/*/cluster-template.yaml; do
  cp "$template" "$folder/cluster-template-$(basename "$(dirname "$template")").yaml"
done
