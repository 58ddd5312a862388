# For a cluster that is built from a ClusterClass. It has to be in the Cluster's namespace, where Refit keeps the
# ConfigMap. The Cluster's topology in Git says:
#   version: ${refit_prod_version:=v1.33.4}
#   variables:
#     - name: image
#       value: ${refit_prod_image:=debian-12-kube-v1.33.4}
# It needs kustomize-controller 1.9 or later, for spec.ignore.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: prod, namespace: default}
spec:
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: fleet, namespace: flux-system}
  path: ./clusters/prod
  prune: true
  # Ready then means that the upgrade has ended. This needs flux-system.yaml.
  wait: true
  timeout: 4h
  postBuild:
    # Until the cluster exists there is no ConfigMap, and the defaults count.
    substituteStrategy: Always
    substituteFrom:
      - {kind: ConfigMap, name: refit-topology-prod, optional: true}
  ignore:
    - target: {group: cluster.x-k8s.io, kind: Cluster}
      paths:
        - /spec/topology/version
