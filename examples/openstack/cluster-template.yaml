# CONTROL_PLANE_ENDPOINT_HOST is a reserved address of the nodes' subnet, which kube-vip holds.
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
    name: ${PROVIDER_NAME:=openstack}
  controlPlaneEndpoint:
    host: "${CONTROL_PLANE_ENDPOINT_HOST}"
    port: 6443
  failureDomains:
    - name: ${OPENSTACK_ZONE:=nova}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: RefitMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-cp
spec:
  template:
    spec:
      template: ${VM_TEMPLATE}
      options:
        flavor: ${OPENSTACK_CONTROL_PLANE_FLAVOR:=m1.medium}
        # Without this, port security drops the traffic of the virtual address.
        allowedAddressPairs: ["${CONTROL_PLANE_ENDPOINT_HOST}"]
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
        name: "{{ local_hostname }}"
    joinConfiguration:
      nodeRegistration:
        name: "{{ local_hostname }}"
    # On the first node, admin.conf has no rights until kubeadm has reached the virtual address.
    preKubeadmCommands:
      - >-
        if [ -f /run/kubeadm/kubeadm.yaml ]; then
        sed -i 's|path: /etc/kubernetes/admin.conf|path: /etc/kubernetes/super-admin.conf|'
        /etc/kubernetes/manifests/kube-vip.yaml; fi
    postKubeadmCommands:
      - "sed -i 's|super-admin.conf|admin.conf|' /etc/kubernetes/manifests/kube-vip.yaml"
    files:
      - path: /etc/kubernetes/manifests/kube-vip.yaml
        permissions: "0600"
        content: |
          apiVersion: v1
          kind: Pod
          metadata:
            name: kube-vip
            namespace: kube-system
          spec:
            hostNetwork: true
            hostAliases:
              - {ip: 127.0.0.1, hostnames: [kubernetes]}
            containers:
              - name: kube-vip
                image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v1.0.0}
                args: [manager]
                env:
                  - {name: address, value: "${CONTROL_PLANE_ENDPOINT_HOST}"}
                  - {name: port, value: "6443"}
                  - {name: vip_subnet, value: "32"}
                  - {name: vip_arp, value: "true"}
                  - {name: vip_leaderelection, value: "true"}
                  - {name: cp_enable, value: "true"}
                  - {name: cp_namespace, value: kube-system}
                securityContext:
                  capabilities:
                    add: [NET_ADMIN, NET_RAW]
                volumeMounts:
                  - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf}
            volumes:
              - name: kubeconfig
                hostPath:
                  path: /etc/kubernetes/admin.conf
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: RefitMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      template: ${VM_TEMPLATE}
      diskGiB: ${WORKER_DISK_GIB:=100}
      options:
        flavor: ${OPENSTACK_WORKER_FLAVOR:=m1.large}
        bootFromVolume: true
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
          name: "{{ local_hostname }}"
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
      failureDomain: ${OPENSTACK_ZONE:=nova}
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
    name: ${PROVIDER_NAME:=openstack}
  version: "${KUBERNETES_VERSION}"
