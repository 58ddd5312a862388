# Who may do what in a workload cluster. Apply it after the CRDs and before workloads.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: refit-system
  labels:
    # The agent changes the host.
    pod-security.kubernetes.io/enforce: privileged
---
# RBAC cannot tell one node's agent from another's. This can: a pod's token names its node, and a
# kubelet's certificate does too. It comes before the bindings, so no agent is ever unconfined.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: own-node.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [node.shturval.tech]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodeconfigs, nodeconfigs/status]
  matchConditions:
    - name: agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:refit-system:refit-agent'
        || 'system:nodes' in request.userInfo.groups
  validations:
    - expression: >-
        request.userInfo.username == 'system:node:' + request.name
        || (has(request.userInfo.extra)
            && 'authentication.kubernetes.io/node-name' in request.userInfo.extra
            && request.userInfo.extra['authentication.kubernetes.io/node-name'] == [request.name])
      message: an agent may write only the status of its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: own-node.refit.dev
spec:
  policyName: own-node.refit.dev
  validationActions: [Deny]
---
# A kubelet can write its own Node, and a network plugin the status of every Node, labels and
# annotations included. This keeps them from those that Refit acts on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-marks.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  variables:
    - name: creates
      expression: request.operation == 'CREATE'
    - name: throughStatus
      expression: has(request.subResource) && request.subResource == 'status'
    - name: untrusted
      expression: variables.throughStatus || 'system:nodes' in request.userInfo.groups
    - name: labels
      expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
    - name: oldLabels
      expression: "!variables.creates && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: changedLabels
      expression: >-
        variables.labels.filter(key, !(key in variables.oldLabels) || variables.oldLabels[key] != variables.labels[key])
        + variables.oldLabels.filter(key, !(key in variables.labels))
    - name: marks
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: oldMarks
      expression: "!variables.creates && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: changedMarks
      expression: >-
        (variables.marks.filter(key, !(key in variables.oldMarks) || variables.oldMarks[key] != variables.marks[key])
        + variables.oldMarks.filter(key, !(key in variables.marks))).filter(key, key.startsWith('node.refit.dev/'))
    # A variable is worked out once. An expression that asks the authorizer three times passes its cost limit.
    - name: speaksForRefit
      expression: authorizer.group('node.shturval.tech').resource('nodeconfigs').check('update').allowed()
    # The labels that each writer of the Node itself has set: before this write, and after it.
    - name: claims
      expression: >-
        [oldObject, object].map(node, !has(node.metadata.managedFields) ? [] : node.metadata.managedFields
          .filter(entry, !has(entry.subresource) && !(has(entry.manager) && entry.manager == 'ancient-changes'))
          .filter(entry, has(entry.fieldsV1) && 'f:metadata' in entry.fieldsV1)
          .filter(entry, 'f:labels' in entry.fieldsV1['f:metadata'])
          .map(entry, entry.fieldsV1['f:metadata']['f:labels']))
  validations:
    - expression: >-
        variables.changedMarks.all(key,
          !variables.untrusted && (key == 'node.refit.dev/approved' || variables.speaksForRefit))
      messageExpression: "'only Refit and administrators may change the annotation ' + variables.changedMarks[0]"
      reason: Forbidden
    # A node may ask for protection when it registers.
    - expression: >-
        !variables.untrusted || variables.changedLabels.all(key,
          !key.matches('^(node[.]refit[.]dev|(.*[.])?node-(role|restriction)[.]kubernetes[.]io)/')
          || (variables.creates && key == 'node.refit.dev/protected'))
      message: a kubelet, or a write of the status, may not change a node's role, restrictions or protection
      reason: Forbidden
    # A kubelet adds its storage drivers' labels, and updates its own, through the status. Items ignore both.
    - expression: >-
        !variables.untrusted || variables.creates || variables.changedLabels.all(key,
          variables.throughStatus && key in variables.labels && (!(key in variables.oldLabels)
            || key.matches('^((beta|node|topology|failure-domain[.]beta)[.])?kubernetes[.]io/')))
      message: a node's labels select its configuration, so once it has registered it may only add some, through its status
      reason: Forbidden
    - expression: >-
        !variables.untrusted || variables.creates || variables.throughStatus
        || (has(object.metadata.managedFields) == has(oldObject.metadata.managedFields)
            && variables.claims[1].all(claim, claim in variables.claims[0]))
      message: a kubelet may not change the record of who set its Node's labels
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-marks.refit.dev
spec:
  policyName: node-marks.refit.dev
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-agent
  namespace: refit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-agent
rules:
  - apiGroups: [node.shturval.tech]
    resources: [nodeconfigs]
    verbs: [get, list, watch]
  - apiGroups: [node.shturval.tech]
    resources: [nodeconfigs/status]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: refit-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-agent}
subjects:
  - {kind: ServiceAccount, name: refit-agent, namespace: refit-system}
  # As a systemd unit, the agent uses the kubelet's credentials.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-node-controller
  namespace: refit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-node-controller
rules:
  - apiGroups: [node.shturval.tech]
    resources: [nodeconfigitems]
    # It patches an item only to remove the published finalizer.
    verbs: [list, watch, patch]
  - apiGroups: [node.shturval.tech]
    resources: [nodeconfigs]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [node.shturval.tech]
    resources: [nodeconfigitems/status, nodeconfigs/status]
    verbs: [patch, update]
  - apiGroups: [refit.dev]
    resources: [nodeupgrades]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    # It lists those of a node that it drains, and watches the control plane's.
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: refit-node-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-node-controller}
subjects:
  - {kind: ServiceAccount, name: refit-node-controller, namespace: refit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refit-node-controller
  namespace: refit-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-node-controller
  namespace: refit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: refit-node-controller}
subjects:
  - {kind: ServiceAccount, name: refit-node-controller, namespace: refit-system}
