# The node controller and the agents. Replace the image with yours; it holds both binaries.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: refit-node-controller
  namespace: refit-system
spec:
  # One leads. The other takes over while the leader's node reboots.
  replicas: 2
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: refit-node-controller}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: refit-node-controller
        # Evicted, it might find no other node, and then nothing would lift the cordon.
        node.refit.dev/drain: skip
    spec:
      serviceAccountName: refit-node-controller
      priorityClassName: system-cluster-critical
      # In a new cluster every node is tainted until this has run, and the pod network may wait for that.
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      # It reads every node's secrets and writes every node's configuration, and root on its host can do the same.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: refit-node-controller}
      tolerations:
        - {key: startup-taint.cluster-autoscaler.kubernetes.io/refit, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: registry.example.com/refit:0.1.0
          command: [refit, node-controller]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: refit-agent
  namespace: refit-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: refit-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: refit-agent}
    spec:
      serviceAccountName: refit-agent
      priorityClassName: system-node-critical
      hostNetwork: true
      hostPID: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 600
      containers:
        - name: agent
          image: registry.example.com/refit:0.1.0
          command: [refit-agent, run, --host-root=/host]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
