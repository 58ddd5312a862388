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
---
# A GitOps tool that lacks its ignore rules would put back Git's old version and machine template,
# and so downgrade the cluster. Refit moves the annotations in the same write as the fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: versions.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [machinedeployments, machinepools]
      - apiGroups: [controlplane.cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: ["*"]
  matchConditions:
    - name: fenced
      expression: oldObject.metadata.?annotations[?'refit.dev/min-version'].hasValue()
    # Flux sends Git's values in its dry run, also those that it then ignores.
    - name: no-dry-run
      expression: "!request.dryRun"
  variables:
    # A tool that replaces the whole object drops every annotation.
    - name: fence
      expression: >-
        object.metadata.?annotations[?'refit.dev/roll'].hasValue()
        ? object.metadata.annotations : oldObject.metadata.annotations
    - name: isControlPlane
      expression: request.resource.group == 'controlplane.cluster.x-k8s.io'
    # Each of the next three lists has the old value and the new.
    - name: versions
      expression: >-
        [oldObject, object].map(o, variables.isControlPlane
          ? o.spec.?version.orValue('') : o.spec.template.spec.?version.orValue(''))
    - name: machines
      expression: >-
        [oldObject, object].map(o, !variables.isControlPlane ? o.spec.template.spec
          : has(o.spec.machineTemplate) ? o.spec.machineTemplate.?spec.orValue(o.spec.machineTemplate) : o.spec)
    # A hosted control plane has none.
    - name: templates
      expression: variables.machines.map(m, m.?infrastructureRef.?name.orValue(''))
    - name: floor
      expression: variables.fence[?'refit.dev/min-version'].orValue('')
    - name: ranks
      expression: >-
        [string(variables.versions[0]), string(variables.versions[1]), string(variables.floor)]
        .map(v, v.matches('[+](rke2r|k3s)[0-9]+$') ? v.replace('rke2r', '').replace('k3s', '') : v.find('^[^+-]*'))
        .map(v, v.findAll('[0-9]{1,4}') + ['0', '0', '0', '0'])
        .map(n, ((int(n[0]) * 10000 + int(n[1])) * 10000 + int(n[2])) * 10000 + int(n[3]))
    - name: paths
      expression: >-
        !variables.isControlPlane ? '/spec/template/spec/version and /spec/template/spec/infrastructureRef'
        : !has(object.spec.machineTemplate) ? '/spec/version'
        : has(object.spec.machineTemplate.spec) ? '/spec/version and /spec/machineTemplate/spec/infrastructureRef'
        : '/spec/version and /spec/machineTemplate/infrastructureRef'
    - name: remedy
      expression: >-
        '. If Git applies it, add a rule for kind ' + request.kind.kind + ' with the paths ' + variables.paths
        + ' to spec.ignore of the Kustomization (in Argo CD, to ignoreDifferences).'
        + ' To go back on purpose, run refit abort or refit rollback'
  validations:
    # A managed control plane's webhook may cut the patch off.
    - expression: >-
        variables.ranks[1] >= variables.ranks[0] || variables.ranks[1] >= variables.ranks[2]
        || variables.floor.startsWith(string(variables.versions[1]) + '.')
      messageExpression: >-
        'Refit has taken ' + request.name + ' to ' + variables.floor + ', and this write would lower it to '
        + variables.versions[1] + variables.remedy
      reason: Forbidden
    - expression: >-
        variables.templates[1] == variables.templates[0]
        || !(variables.templates[1] in variables.fence[?'refit.dev/replaced-templates'].orValue('').split(','))
      messageExpression: >-
        'Refit has replaced the machine template ' + variables.templates[1] + ' of ' + request.name
        + ' with a copy that has the right image, and this write would put it back' + variables.remedy
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: versions.refit.dev
spec:
  policyName: versions.refit.dev
  validationActions: [Deny]
---
# A group that is copied from another in Git has the version and the image from before the upgrade.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: new-groups.refit.dev
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [CREATE]
        resources: [machinedeployments, machinepools]
  matchConditions:
    # clusterctl move pauses the Cluster, and a restored group has its record.
    - name: its-cluster-is-fenced
      expression: >-
        params.metadata.name == object.spec.clusterName && !params.spec.?paused.orValue(false)
        && params.metadata.?annotations[?'refit.dev/min-version'].hasValue()
    - name: new
      expression: >-
        has(object.spec.template.spec.version) && !object.metadata.?annotations[?'refit.dev/roll'].hasValue()
  variables:
    - name: machine
      expression: object.spec.template.spec
    - name: floor
      expression: params.metadata.annotations['refit.dev/min-version']
    - name: ranks
      expression: >-
        [string(variables.machine.version), string(variables.floor)]
        .map(v, v.matches('[+](rke2r|k3s)[0-9]+$') ? v.replace('rke2r', '').replace('k3s', '') : v.find('^[^+-]*'))
        .map(v, v.findAll('[0-9]{1,4}') + ['0', '0', '0', '0'])
        .map(n, ((int(n[0]) * 10000 + int(n[1])) * 10000 + int(n[2])) * 10000 + int(n[3]))
    - name: remedy
      expression: >-
        '. Give the new group the version of the control plane, and a machine template with its image: refit status '
        + params.metadata.name + ' -n ' + params.metadata.namespace + ' shows both'
  validations:
    - expression: variables.ranks[0] >= variables.ranks[1]
      messageExpression: >-
        'cluster ' + params.metadata.name + ' has been upgraded to ' + variables.floor
        + ', and this group would start on ' + variables.machine.version + variables.remedy
      reason: Forbidden
    - expression: >-
        !(variables.machine.infrastructureRef.name
          in params.metadata.annotations[?'refit.dev/replaced-templates'].orValue('').split(','))
      messageExpression: >-
        'the machine template ' + variables.machine.infrastructureRef.name + ' has an image that cluster '
        + params.metadata.name + ' has left behind' + variables.remedy
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: new-groups.refit.dev
spec:
  policyName: new-groups.refit.dev
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
