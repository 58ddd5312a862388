# `refit manager` applies these at start. Apply them yourself if it may not.

# KubeadmControlPlane ignores readiness gates, so this is what keeps it from deleting an old Machine
# before the new one is proven. It holds while Refit is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hold.refit.dev
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [DELETE]
        resources: [machines]
  matchConditions:
    - name: marked
      expression: >-
        has(oldObject.metadata.annotations)
        && ('refit.dev/hold' in oldObject.metadata.annotations || 'refit.dev/guard' in oldObject.metadata.annotations)
    - name: its-cluster-stays
      expression: params.metadata.name == oldObject.spec.clusterName && !has(params.metadata.deletionTimestamp)
  variables:
    - name: conditions
      expression: "has(oldObject.status) && has(oldObject.status.conditions) ? oldObject.status.conditions : []"
    - name: held
      expression: >-
        'refit.dev/hold' in oldObject.metadata.annotations
        || variables.conditions.exists(c, c.type == 'UpToDate' && c.reason == 'NotUpToDate')
  validations:
    # Remediation, clusterctl move and a user's explicit choice pass.
    - expression: >-
        !variables.held
        || has(oldObject.metadata.deletionTimestamp)
        || 'clusterctl.cluster.x-k8s.io/delete-for-move' in oldObject.metadata.annotations
        || 'cluster.x-k8s.io/delete-machine' in oldObject.metadata.annotations
        || variables.conditions.exists(c, c.type == 'OwnerRemediated' && c.status == 'False')
      message: >-
        Refit keeps this Machine until its replacement is checked. To delete it anyway,
        annotate it with cluster.x-k8s.io/delete-machine
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hold.refit.dev
spec:
  policyName: hold.refit.dev
  # Each Cluster of the Machine's namespace.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
# A MachineDeployment's gate and budget are in its spec, which others edit. This keeps its MachineSets
# between the sizes that Refit has allowed, whatever that spec says. It holds while Refit is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bounds.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [UPDATE]
        resources: [machinesets]
  matchConditions:
    - name: resized
      expression: >-
        has(object.metadata.annotations) && has(object.spec.replicas) && has(oldObject.spec.replicas)
        && object.spec.replicas != oldObject.spec.replicas
  variables:
    - name: stated
      expression: object.metadata.annotations[?'refit.dev/min-replicas'].orValue('0')
    # Cluster API copies the MachineDeployment's replicas here in the same write.
    - name: floor
      expression: >-
        int(variables.stated != 'desired' ? variables.stated
            : object.metadata.annotations[?'machinedeployment.clusters.x-k8s.io/desired-replicas'].orValue('0'))
  validations:
    - expression: object.spec.replicas > oldObject.spec.replicas || object.spec.replicas >= variables.floor
      message: >-
        Refit keeps these Machines until their replacements are checked; see the cluster's ClusterUpgrade.
        Without Refit, remove the annotation refit.dev/min-replicas
      reason: Forbidden
    - expression: >-
        object.spec.replicas < oldObject.spec.replicas
        || !('refit.dev/max-replicas' in object.metadata.annotations)
        || object.spec.replicas <= int(object.metadata.annotations['refit.dev/max-replicas'])
      message: >-
        Refit allows no more Machines of this template until one is checked; see the cluster's ClusterUpgrade.
        Without Refit, remove the annotation refit.dev/max-replicas
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bounds.refit.dev
spec:
  policyName: bounds.refit.dev
  validationActions: [Deny]
---
# Cluster API never compares a template's content, so an edit would split a group unseen. A rule in
# the CRD could not let the dry runs of ClusterClass through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: immutable-templates.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [refitmachinetemplates]
  validations:
    - expression: >-
        object.spec.template.spec == oldObject.spec.template.spec
        || (request.dryRun && has(object.metadata.annotations)
            && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.annotations)
      message: spec.template.spec is immutable. Create a new RefitMachineTemplate and point the group at it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: immutable-templates.refit.dev
spec:
  policyName: immutable-templates.refit.dev
  validationActions: [Deny]
