{{- $name := include "refit.manager" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "refit.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  - apiGroups: [refit.dev]
    resources: [clusterupgrades, platformreleases]
    verbs: [get, list, watch, patch]
  - apiGroups: [refit.dev]
    resources: [templateproofs, sparevms, nodeimages]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [refit.dev]
    resources: [clusterupgrades/status, platformreleases/status, templateproofs/status, sparevms/status, nodeimages/status]
    verbs: [patch]
  - apiGroups: [cluster.shturval.tech]
    resources: [infrastructureproviders, infrastructureproviders/status]
    verbs: [get, list, watch, patch]
  # Any provider's machine templates, pools and control planes: their kinds are not known beforehand.
  - apiGroups: [infrastructure.cluster.x-k8s.io, vmware.infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinepools, machines, machines/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets]
    verbs: [list, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [delete]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs, kubeadmconfigtemplates]
    verbs: [patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
  # It writes only its own copies of classes.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusterclasses]
    verbs: [get, create, patch]
  # What installs a cluster's add-ons. Only the version is written.
  - apiGroups: [helm.toolkit.fluxcd.io, addons.cluster.x-k8s.io]
    resources: [helmreleases, helmchartproxies]
    verbs: [list, patch]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [helmreleaseproxies]
    verbs: [list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, ocirepositories]
    verbs: [get, patch]
  - apiGroups: [clusterctl.cluster.x-k8s.io]
    resources: [providers]
    verbs: [list]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddresses, inclusterippools, globalinclusterippools]
    verbs: [get]
  # Logins, bootstrap data and kubeconfigs. A login is kept by a finalizer while a VM needs it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  # The version and image of a ClusterClass cluster, for Flux.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # The manager applies its own policies, so that the hold outlasts an uninstall.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames:
      - bounds.refit.dev
      - hold.refit.dev
      - immutable-templates.refit.dev
      - new-groups.refit.dev
      - versions.refit.dev
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [approval.refit.dev, images.refit.dev, privileges.refit.dev, record.refit.dev, writers.refit.dev]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [signing.refit.dev]
    verbs: [create, patch]
  - apiGroups: [runtime.cluster.x-k8s.io]
    resources: [extensionconfigs]
    resourceNames: [refit]
    verbs: [get, create, patch]
  # To see Cluster API's version, and whether it has the in-place feature gate.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "refit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "refit.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # The leader labels its own pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "refit.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
