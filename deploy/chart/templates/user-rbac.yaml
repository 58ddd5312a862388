{{- define "refit.viewing" }}
- apiGroups: [refit.dev]
  resources: [clusterupgrades, platformreleases, templateproofs, sparevms]
  verbs: [get, list, watch]
- apiGroups: [cluster.shturval.tech]
  resources: [infrastructureproviders]
  verbs: [get, list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, clusterclasses, machinedeployments, machinepools, machinesets, machines]
  verbs: [get, list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io, vmware.infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [bootstrap.cluster.x-k8s.io]
  resources: [kubeadmconfigs, kubeadmconfigtemplates, rke2configtemplates, kthreesconfigtemplates]
  verbs: [get]
- apiGroups: [ipam.cluster.x-k8s.io]
  resources: [inclusterippools]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- end }}
{{- if .Values.shared }}
# None of these reads a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-viewer
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  {{- include "refit.viewing" . | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-cluster-admin
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  {{- include "refit.viewing" . | trim | nindent 2 }}
  - apiGroups: [refit.dev]
    resources: [clusterupgrades]
    verbs: [create, update, patch, delete]
---
# Without `update`, the policy approval.refit.dev lets `patch` change nothing but approvals.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-approver
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  {{- include "refit.viewing" . | trim | nindent 2 }}
  - apiGroups: [refit.dev]
    resources: [clusterupgrades]
    verbs: [approve, patch]
---
# For a tenant in the provider's namespace, where refit-viewer would also show the clusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-provider-viewer
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  - apiGroups: [cluster.shturval.tech]
    resources: [infrastructureproviders]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-platform-admin
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  {{- include "refit.viewing" . | trim | nindent 2 }}
  - apiGroups: [refit.dev]
    resources: [clusterupgrades, platformreleases, templateproofs]
    verbs: [create, update, patch, delete]
  # No other role reads them: a URL may be a signed link, and a status names other tenants' clusters.
  - apiGroups: [refit.dev]
    resources: [nodeimages]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [refit.dev]
    resources: [clusterupgrades]
    verbs: [approve]
  - apiGroups: [cluster.shturval.tech]
    resources: [infrastructureproviders]
    verbs: [create, update, patch, delete]
---
# What `refit plan` needs outside any namespace. A role in one namespace cannot grant it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-discovery
  labels:
    {{- include "refit.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [runtime.cluster.x-k8s.io]
    resources: [extensionconfigs]
    resourceNames: [refit]
    verbs: [get]
{{- end }}
