image:
  # Where you pushed the image that `make image` builds.
  repository: registry.example.com/refit
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads, and the others stand by.
replicas: 2

# The CRDs and the three roles for people. Of several shards, install them with one.
shared: true

shard:
  # Serve only this namespace.
  namespace: ""
  # Serve only objects whose label cluster.x-k8s.io/watch-filter has this value.
  watchFilter: ""
  # With a namespace, spread PlatformReleases too. Turn it on in one shard.
  releases: false

proofs:
  # The URL at which a template proof's VM reaches the Service. Empty proves no template.
  url: ""
  service:
    type: ClusterIP
    annotations: {}

# Register Cluster API's in-place hooks. Cluster API allows one such extension.
hooks: false

backups:
  # A PersistentVolumeClaim to mount at /backups, for a provider's file:///backups. With several replicas it has to be
  # ReadWriteMany.
  claimName: ""

# The web console. It acts with each user's own token, and has no rights of its own.
console:
  enabled: false
  replicas: 1

log:
  format: json
  level: info

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

env: []
nodeSelector: {}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
priorityClassName: ""
