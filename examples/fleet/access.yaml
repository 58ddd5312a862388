apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: refit-platform-team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-platform-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-team}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: refit-auditors}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-viewer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: auditors}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: refit-discovery}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-discovery}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: refit-blue-team, namespace: blue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: blue-team}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: refit-blue-approvers, namespace: blue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-approver}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: blue-approvers}]
---
# The tenant's `refit plan` reads the provider's map, but not its login.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: refit-blue-team, namespace: platform}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-provider-viewer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: blue-team}]
