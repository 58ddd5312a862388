# For a cluster whose steps are commits of `refit plan --write`. Git owns each version and machine template.
# It needs kustomize-controller 1.9 or later, for spec.ignore.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: prod, namespace: flux-system}
spec:
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: fleet}
  path: ./clusters/prod
  prune: true
  # This needs flux-system.yaml. Flux can be Ready before a step has ended, so ask the ClusterUpgrade.
  wait: true
  timeout: 4h
  ignore:
    - target: {group: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane}
      paths:
        - /spec/rollout/strategy/rollingUpdate
    - target: {group: cluster.x-k8s.io, kind: MachineDeployment}
      paths:
        - /spec/template/spec/readinessGates
        - /spec/rollout/strategy/rollingUpdate
    - target: {group: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate}
      paths:
        - /spec/template/spec/joinConfiguration/nodeRegistration/taints
