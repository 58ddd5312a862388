# The minors of Kubernetes that add-ons' makers state. A provider's spec.addOnRanges has the same form.
# A line marked "third party" comes from a copy or a report, and not from its makers' own page.

- name: cilium
  images: [cilium/cilium]
  charts: [cilium]
  chartMajorOffset: 0
  oneMinorAtATime: true
  source: cilium/cilium, Documentation/network/kubernetes/compatibility.rst
  asOf: 2026-08
  lines:
    - {version: "1.17", from: "1.29", to: "1.32"}
    - {version: "1.18", from: "1.30", to: "1.33"}
    - {version: "1.19", from: "1.32", to: "1.35"} # third party
    - {version: "1.20", from: "1.33", to: "1.36"} # third party

- name: calico
  images: [calico/node]
  charts: [tigera-operator]
  chartMajorOffset: 0
  source: tigera/docs, each version's system requirements
  asOf: 2026-08
  lines:
    - {version: "3.29", from: "1.29", to: "1.32"}
    - {version: "3.30", from: "1.31", to: "1.35"}
    - {version: "3.31", from: "1.32", to: "1.35"}
    - {version: "3.32", from: "1.34", to: "1.36"}

- name: flannel
  images: [flannel-io/flannel, flannel/flannel]
  charts: [flannel]
  chartMajorOffset: 0
  source: flannel-io/flannel, README.md
  asOf: 2026-08
  lines:
    - {version: "*", from: "1.17"}

- name: kube-vip
  images: [kube-vip/kube-vip]
  charts: [kube-vip]
  source: kube-vip/website, which states no range
  asOf: 2026-08

- name: metallb
  images: [metallb/controller]
  charts: [metallb]
  chartMajorOffset: 0
  source: metallb/metallb, charts/metallb/Chart.yaml
  asOf: 2026-08
  lines:
    - {version: "*", from: "1.19"}

- name: coredns
  images: [coredns]
  charts: [coredns]
  source: coredns/deployment, which states no range
  asOf: 2026-08

- name: vsphere-cpi
  images: [cloud-pv-vsphere/cloud-provider-vsphere, cpi/release/manager]
  charts: [vsphere-cpi]
  chartMajorOffset: 0
  followsKubernetes: true
  source: kubernetes/cloud-provider-vsphere, README.md
  asOf: 2026-08

- name: vsphere-csi
  images: [csi-vsphere/driver, csi/release/driver]
  charts: [vsphere-csi]
  source: a user's report in vsphere-tmm/helm-charts
  asOf: 2026-08
  lines:
    - {version: "3.5", from: "1.31", to: "1.33"} # third party
    - {version: "3.6", from: "1.32", to: "1.34"} # third party
    - {version: "3.7", from: "1.33", to: "1.35"} # third party

- name: openstack-ccm
  images: [provider-os/openstack-cloud-controller-manager]
  charts: [openstack-cloud-controller-manager]
  chartMajorOffset: 1
  followsKubernetes: true
  source: kubernetes/cloud-provider-openstack, docs/release-procedure.md
  asOf: 2026-08

- name: cinder-csi
  images: [provider-os/cinder-csi-plugin]
  charts: [openstack-cinder-csi]
  chartMajorOffset: 1
  followsKubernetes: true
  source: kubernetes/cloud-provider-openstack, docs/cinder-csi-plugin/using-cinder-csi-plugin.md
  asOf: 2026-08

- name: cluster-autoscaler
  images: [autoscaling/cluster-autoscaler]
  charts: [cluster-autoscaler]
  followsKubernetes: true
  source: kubernetes/autoscaler, cluster-autoscaler/README.md
  asOf: 2026-08

- name: vertical-pod-autoscaler
  images: [autoscaling/vpa-recommender]
  charts: [vertical-pod-autoscaler, vpa]
  source: kubernetes/autoscaler, vertical-pod-autoscaler/docs/installation.md
  asOf: 2026-08
  lines:
    - {version: "1.1", from: "1.25"}
    - {version: "1.2", from: "1.27"}
    - {version: "1.3", from: "1.28"}
    - {version: "1.4", from: "1.28"}
    - {version: "1.5", from: "1.28"}
    - {version: "1.6", from: "1.28"}
    - {version: "1.7", from: "1.28"}

- name: metrics-server
  images: [metrics-server/metrics-server]
  charts: [metrics-server]
  source: kubernetes-sigs/metrics-server, README.md
  asOf: 2026-08
  lines:
    - {version: "0.6", from: "1.25"}
    - {version: "0.7", from: "1.27"}
    - {version: "0.8", from: "1.31"}
    - {version: "0.9", from: "1.34"}

- name: cert-manager
  images: [jetstack/cert-manager-controller]
  charts: [cert-manager]
  chartMajorOffset: 0
  oneMinorAtATime: true
  source: cert-manager/website, content/docs/releases/README.md
  asOf: 2026-08
  lines:
    - {version: "1.14", from: "1.24", to: "1.31"}
    - {version: "1.15", from: "1.25", to: "1.32"}
    - {version: "1.16", from: "1.25", to: "1.32"}
    - {version: "1.17", from: "1.29", to: "1.33"}
    - {version: "1.18", from: "1.29", to: "1.33"}
    - {version: "1.19", from: "1.31", to: "1.35"}
    - {version: "1.20", from: "1.32", to: "1.35"}
    - {version: "1.21", from: "1.33", to: "1.36"}

- name: ingress-nginx
  images: [ingress-nginx/controller, ingress-nginx/controller-chroot]
  charts: [ingress-nginx]
  chartMajorOffset: 3
  source: kubernetes/ingress-nginx, README.md. It is retired, with no release after March 2026
  asOf: 2026-08
  lines:
    - {version: "1.10.1", from: "1.26", to: "1.30"}
    - {version: "1.11", from: "1.26", to: "1.30"}
    - {version: "1.12", from: "1.28", to: "1.32"}
    - {version: "1.13", from: "1.29", to: "1.33"}
    - {version: "1.14", from: "1.30", to: "1.34"}
    - {version: "1.15", from: "1.31", to: "1.35"}

- name: istio
  images: [istio/pilot]
  charts: [istiod]
  chartMajorOffset: 0
  oneMinorAtATime: true
  source: istio/istio.io, data/compatibility/supportStatus.yml
  asOf: 2026-08
  lines:
    - {version: "1.22", from: "1.27", to: "1.30"}
    - {version: "1.23", from: "1.27", to: "1.30"}
    - {version: "1.24", from: "1.28", to: "1.31"}
    - {version: "1.25", from: "1.29", to: "1.32"}
    - {version: "1.26", from: "1.29", to: "1.33"}
    - {version: "1.27", from: "1.29", to: "1.33"}
    - {version: "1.28", from: "1.29", to: "1.34"}
    - {version: "1.29", from: "1.31", to: "1.35"}
    - {version: "1.30", from: "1.32", to: "1.36"}
    - {version: "1.31", from: "1.32", to: "1.37"} # third party

- name: rook
  images: [rook/ceph]
  charts: [rook-ceph]
  chartMajorOffset: 0
  oneMinorAtATime: true
  source: rook/rook, Documentation/Getting-Started/quickstart.md at each tag
  asOf: 2026-08
  lines:
    - {version: "1.14", from: "1.25", to: "1.30"}
    - {version: "1.15", from: "1.26", to: "1.31"}
    - {version: "1.16", from: "1.27", to: "1.32"}
    - {version: "1.17", from: "1.28", to: "1.32"}
    - {version: "1.17.2", from: "1.28", to: "1.33"}
    - {version: "1.18", from: "1.29", to: "1.33"}
    - {version: "1.18.3", from: "1.29", to: "1.34"}
    - {version: "1.19", from: "1.30", to: "1.35"}
    - {version: "1.20", from: "1.31", to: "1.36"}

- name: longhorn
  images: [longhornio/longhorn-manager]
  charts: [longhorn]
  chartMajorOffset: 0
  oneMinorAtATime: true
  source: longhorn/website, best-practices.md of each version
  asOf: 2026-08
  lines:
    - {version: "1.7.3", from: "1.30", to: "1.32"}
    - {version: "1.8.2", from: "1.31", to: "1.33"}
    - {version: "1.9.2", from: "1.31", to: "1.33"}
    - {version: "1.10", from: "1.30", to: "1.33"}
    - {version: "1.11", from: "1.32", to: "1.35"}
    - {version: "1.11.3", from: "1.34", to: "1.36"}
    - {version: "1.12", from: "1.33", to: "1.36"}

- name: kyverno
  images: [kyverno/kyverno]
  charts: [kyverno]
  source: kyverno/website, the installation page of each release
  asOf: 2026-08
  lines:
    - {version: "1.13", from: "1.28", to: "1.31"}
    - {version: "1.14", from: "1.29", to: "1.32"}
    - {version: "1.15", from: "1.30", to: "1.33"}
    - {version: "1.16", from: "1.31", to: "1.34"}
    - {version: "1.17", from: "1.32", to: "1.35"}
    - {version: "1.18", from: "1.33", to: "1.35"}

- name: argo-cd
  images: [argoproj/argocd]
  charts: [argo-cd]
  source: argoproj/argo-cd, docs/operator-manual/tested-kubernetes-versions.md
  asOf: 2026-08
  lines:
    - {version: "2.13", from: "1.27", to: "1.30"}
    - {version: "2.14", from: "1.28", to: "1.31"}
    - {version: "3.0", from: "1.29", to: "1.32"}
    - {version: "3.1", from: "1.31", to: "1.34"}
    - {version: "3.2", from: "1.31", to: "1.34"}
    - {version: "3.3", from: "1.32", to: "1.35"}
    - {version: "3.4", from: "1.32", to: "1.35"}
    - {version: "3.5", from: "1.33", to: "1.36"}

- name: flux
  images: [fluxcd/helm-controller]
  # A controller's tag is not Flux's version.
  versionLabel: app.kubernetes.io/version
  charts: [flux2]
  source: fluxcd/website, the announcement of each release
  asOf: 2026-08
  lines:
    - {version: "2.3", from: "1.28", to: "1.30"}
    - {version: "2.4", from: "1.29", to: "1.31"}
    - {version: "2.5", from: "1.30", to: "1.32"}
    - {version: "2.6", from: "1.31", to: "1.33"}
    - {version: "2.7", from: "1.32", to: "1.34"}
    - {version: "2.8", from: "1.33", to: "1.35"}
    - {version: "2.9", from: "1.34", to: "1.36"}
