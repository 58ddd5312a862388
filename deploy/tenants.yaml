# What a tenant may not do. `refit manager` applies these at start. Apply them yourself if it may not.
#
# "The platform" is whoever may patch PlatformReleases: its administrators, and the manager.

# The manager is the administrator of every workload cluster. These fields say what it runs there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: privileges.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [refit.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusterupgrades]
  variables:
    - name: new
      expression: dyn(object.spec)
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    - name: agent
      expression: "has(variables.new.nodeAgent) ? variables.new.nodeAgent : {}"
    - name: oldAgent
      expression: "has(variables.old.nodeAgent) ? variables.old.nodeAgent : {}"
    - name: isPlatform
      expression: authorizer.group('refit.dev').resource('platformreleases').check('patch').allowed()
    - name: hasKubeconfig
      expression: >-
        authorizer.group('').resource('secrets').namespace(request.namespace)
          .name(variables.new.clusterName + '-kubeconfig').check('get').allowed()
    - name: needsKubeconfig
      expression: >-
        " acts in the cluster as its administrator, so it needs the right to get the Secret "
        + variables.new.clusterName + '-kubeconfig'
  validations:
    - expression: >-
        !has(variables.agent.image)
        || (has(variables.oldAgent.image) && variables.agent.image == variables.oldAgent.image)
        || variables.isPlatform
      message: >-
        spec.nodeAgent.image runs as root on every node. Only the platform may set it: whoever may patch
        PlatformReleases
      reason: Forbidden
    - expression: >-
        !has(variables.agent.oidc)
        || (has(variables.oldAgent.oidc) && variables.agent.oidc == variables.oldAgent.oidc)
        || variables.hasKubeconfig
      messageExpression: "'spec.nodeAgent.oidc' + variables.needsKubeconfig"
      reason: Forbidden
    - expression: >-
        !has(variables.agent.image) || variables.agent.skipDefaultItems
        || !has(variables.oldAgent.image) || !variables.oldAgent.skipDefaultItems
        || variables.isPlatform || variables.hasKubeconfig
      messageExpression: "'turning off spec.nodeAgent.skipDefaultItems' + variables.needsKubeconfig"
      reason: Forbidden
    - expression: >-
        variables.new.?canary.?gates.orValue([]).all(gate,
          !has(gate.job) || gate in variables.old.?canary.?gates.orValue([]))
        || variables.hasKubeconfig
      messageExpression: "'a job in spec.canary' + variables.needsKubeconfig"
      reason: Forbidden
    - expression: >-
        variables.new.?groups.orValue([]) == variables.old.?groups.orValue([])
        || variables.new.?groups.orValue([]).all(group, group.?canary.?gates.orValue([]).all(gate,
          !has(gate.job) || variables.old.?groups.orValue([]).exists(before,
            before.name == group.name && gate in before.?canary.?gates.orValue([]))))
        || variables.hasKubeconfig
      messageExpression: "'a job in the canary of spec.groups' + variables.needsKubeconfig"
      reason: Forbidden
    - expression: >-
        variables.new.?tasks.orValue([]).all(task, task in variables.old.?tasks.orValue([]))
        || variables.hasKubeconfig
      messageExpression: "'a job in spec.tasks' + variables.needsKubeconfig"
      reason: Forbidden
    - expression: >-
        variables.new.?addOns.orValue([]).all(addOn, addOn in variables.old.?addOns.orValue([]))
        || variables.isPlatform || variables.hasKubeconfig
      messageExpression: "'an entry of spec.addOns' + variables.needsKubeconfig"
      reason: Forbidden
    # The manager writes the variable that this names, and a class may have variables for keys or commands.
    - expression: >-
        variables.new.?imageVariable.orValue('image') == 'image'
        || variables.new.imageVariable == variables.old.?imageVariable.orValue('image')
        || variables.isPlatform || variables.hasKubeconfig
        || authorizer.group('cluster.x-k8s.io').resource('clusters').namespace(request.namespace)
          .name(variables.new.clusterName).check('patch').allowed()
      message: spec.imageVariable has the manager write that variable, so it needs the right to patch the Cluster
      reason: Forbidden
    - expression: >-
        !('refit.dev/release' in object.metadata.?annotations.orValue({}))
        || (oldObject != null && object.metadata.annotations['refit.dev/release']
            == oldObject.metadata.?annotations[?'refit.dev/release'].orValue(''))
        || variables.isPlatform
      message: >-
        A release reaches a cluster in its wave. Only whoever may patch PlatformReleases may set the annotation
        refit.dev/release
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: privileges.refit.dev
spec:
  policyName: privileges.refit.dev
  validationActions: [Deny]
---
# Approving is the verb `approve`. An approver needs `patch` to write an approval, and may use it for nothing else.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: approval.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [refit.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusterupgrades]
  variables:
    - name: new
      expression: dyn(object.spec)
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    - name: marks
      expression: dyn(object.metadata.?annotations.orValue({}))
    - name: oldMarks
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata.?annotations.orValue({}))"
    # A list may only lose steps. Their order is part of an approval.
    - name: addsNoStep
      expression: >-
        ['approvedPlan', 'approvedGroupSteps'].all(field, !(field in variables.new)
          || (field in variables.old && variables.new[field] == variables.old[field])
          || variables.new[field] == variables.old[?field].orValue([]).filter(step, step in variables.new[field]))
    - name: addsNoTemplate
      expression: >-
        variables.new.?approvedTemplates.orValue({}).all(group,
          group in variables.old.?approvedTemplates.orValue({})
          && variables.new.approvedTemplates[group] == variables.old.approvedTemplates[group])
    - name: addsNoMark
      expression: >-
        variables.marks.all(key, !key.startsWith('refit.dev/approve')
          || (key in variables.oldMarks && variables.marks[key] == variables.oldMarks[key]))
    - name: keepsTheSpec
      expression: >-
        [variables.new, variables.old].all(side, side.all(field,
          field in ['approvedPlan', 'approvedGroupSteps', 'approvedTemplates']
          || (field in variables.new && field in variables.old && variables.new[field] == variables.old[field])))
    - name: keepsTheMetadata
      expression: >-
        [variables.marks, variables.oldMarks].all(side, side.all(key,
          key.startsWith('refit.dev/approve') || key == 'refit.dev/writers'
          || (key in variables.marks && key in variables.oldMarks && variables.marks[key] == variables.oldMarks[key])))
        && ['labels', 'finalizers', 'ownerReferences'].all(field,
          dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
    - name: mayApprove
      expression: authorizer.requestResource.check('approve').allowed()
  validations:
    - expression: (variables.addsNoStep && variables.addsNoTemplate && variables.addsNoMark) || variables.mayApprove
      message: Approving needs the verb approve on clusterupgrades, which the role refit-approver has
      reason: Forbidden
    - expression: >-
        oldObject == null || !variables.mayApprove || authorizer.requestResource.check('update').allowed()
        || (variables.keepsTheSpec && variables.keepsTheMetadata)
      message: An approver may change only approvals. Anything else needs the verb update on clusterupgrades
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: approval.refit.dev
spec:
  policyName: approval.refit.dev
  validationActions: [Deny]
---
# Each line of the annotation refit.dev/writers signs one write: "GENERATION UID FIELD,FIELD USER", or "1 - * USER" for
# the creation. A write may add only its own line, so `refit report` can trust the names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: writers.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [refit.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusterupgrades]
  matchConditions:
    - name: signed
      expression: >-
        'refit.dev/writers' in object.metadata.?annotations.orValue({})
        && (oldObject == null || object.metadata.annotations['refit.dev/writers']
            != oldObject.metadata.?annotations[?'refit.dev/writers'].orValue(''))
  variables:
    - name: oldLines
      expression: "oldObject == null ? [] : oldObject.metadata.?annotations[?'refit.dev/writers'].orValue('').split('\\n')"
    # Lines that name another object came with a copy, and count for nothing.
    - name: added
      expression: >-
        object.metadata.annotations['refit.dev/writers'].split('\n')
          .filter(line, !(line in variables.oldLines)).map(line, line.split(' ', 4))
          .filter(words, size(words) == 4 && words[1] in ['-', string(object.metadata.uid)])
    - name: marks
      expression: dyn(object.metadata.annotations)
    - name: oldMarks
      expression: dyn(oldObject.metadata.?annotations.orValue({}))
    - name: changed
      expression: >-
        (dyn(object.spec).map(field, field) + dyn(oldObject.spec).map(field, field))
          .filter(field, dyn(object.spec)[?field] != dyn(oldObject.spec)[?field])
        + (variables.marks.map(key, key) + variables.oldMarks.map(key, key))
          .filter(key, key.startsWith('refit.dev/approve') && variables.marks[?key] != variables.oldMarks[?key])
  validations:
    # clusterctl move and a restore create the object again, with the line of whoever created it first.
    - expression: >-
        oldObject != null
        || variables.added.all(words, words == ['1', '-', '*', request.userInfo.username])
        || authorizer.group('refit.dev').resource('platformreleases').check('patch').allowed()
      message: The annotation refit.dev/writers names another user. Leave it out
      reason: Forbidden
    - expression: >-
        oldObject == null || variables.added.all(words,
          words[0] == string(object.metadata.generation) && words[1] == object.metadata.uid
          && sets.equivalent(words[2].split(','), variables.changed) && words[3] == request.userInfo.username)
      message: A write may add only its own user, generation and fields to the annotation refit.dev/writers
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: writers.refit.dev
spec:
  policyName: writers.refit.dev
  validationActions: [Deny]
---
# A tenant may write its Cluster, but not the change record or the logbook on it. One that is removed comes back from
# the status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: record.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusters]
  matchConditions:
    - name: rewritten
      expression: >-
        ['refit.dev/record', 'refit.dev/logbook'].exists(key, key in object.metadata.?annotations.orValue({})
          && (oldObject == null || object.metadata.annotations[key] != oldObject.metadata.?annotations[?key].orValue('')))
  validations:
    - expression: authorizer.group('refit.dev').resource('platformreleases').check('patch').allowed()
      message: >-
        Only Refit and the platform may write the annotations refit.dev/record and refit.dev/logbook. Leave them out, or
        as they are
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: record.refit.dev
spec:
  policyName: record.refit.dev
  validationActions: [Deny]
---
# The manager fetches a NodeImage's URL from inside the management network, and its template gets clusters' keys.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: images.refit.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [refit.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [nodeimages]
  validations:
    - expression: >-
        (oldObject != null && object.spec == oldObject.spec
          && ['labels', 'annotations'].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field]))
        || authorizer.group('refit.dev').resource('platformreleases').check('patch').allowed()
      message: "Only the platform may make or change a NodeImage: whoever may patch PlatformReleases"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: images.refit.dev
spec:
  policyName: images.refit.dev
  validationActions: [Deny]
