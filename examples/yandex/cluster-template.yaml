# CONTROL_PLANE_ENDPOINT_HOST is the listener of an application load balancer that forwards port 6443 to the
# target group TARGET_GROUP_ID. Refit adds and removes the control plane's instances there.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"]
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-cp
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: RefitCluster
    name: ${CLUSTER_NAME}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: RefitCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  providerRef:
    name: ${PROVIDER_NAME:=yandex}
  controlPlaneEndpoint:
    host: "${CONTROL_PLANE_ENDPOINT_HOST}"
    port: 6443
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: RefitMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-cp
spec:
  template:
    spec:
      template: ${VM_TEMPLATE}
      numCPUs: ${CONTROL_PLANE_CPUS:=4}
      memoryMiB: ${CONTROL_PLANE_MEMORY_MIB:=8192}
      diskGiB: ${CONTROL_PLANE_DISK_GIB:=50}
      options:
        applicationTargetGroupId: "${TARGET_GROUP_ID:=}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-cp
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: RefitMachineTemplate
        name: ${CLUSTER_NAME}-cp
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        name: "{{ v1.local_hostname }}"
    joinConfiguration:
      nodeRegistration:
        name: "{{ v1.local_hostname }}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: RefitMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      template: ${VM_TEMPLATE}
      numCPUs: ${WORKER_CPUS:=4}
      memoryMiB: ${WORKER_MEMORY_MIB:=16384}
      diskGiB: ${WORKER_DISK_GIB:=100}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ v1.local_hostname }}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels:
      pool: ${CLUSTER_NAME}-workers
  template:
    metadata:
      labels:
        pool: ${CLUSTER_NAME}-workers
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: RefitMachineTemplate
        name: ${CLUSTER_NAME}-workers
---
apiVersion: refit.dev/v1beta1
kind: ClusterUpgrade
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterName: ${CLUSTER_NAME}
  providerRef:
    name: ${PROVIDER_NAME:=yandex}
  version: "${KUBERNETES_VERSION}"
