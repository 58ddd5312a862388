# Signs every write of a ClusterUpgrade, whichever tool makes it. The policy writers.refit.dev checks the line.
# `refit manager` applies these where the API server serves them: Kubernetes 1.36, or 1.34 as v1beta1 with the feature
# gate MutatingAdmissionPolicy.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: signing.refit.dev
spec:
  # A write that is not signed is only recorded without a name.
  failurePolicy: Ignore
  # A webhook may change the spec afterwards.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [refit.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusterupgrades]
  variables:
    - name: marks
      expression: dyn(object.metadata.?annotations.orValue({}))
    - name: oldMarks
      expression: dyn(oldObject.metadata.?annotations.orValue({}))
    - name: fields
      expression: >-
        dyn(object.spec).filter(field, dyn(object.spec)[?field] != dyn(oldObject.spec)[?field])
        + dyn(oldObject.spec).filter(field, !(field in dyn(object.spec)))
    - name: changed
      expression: >-
        variables.fields
        + (variables.marks.filter(key, variables.marks[?key] != variables.oldMarks[?key])
           + variables.oldMarks.filter(key, !(key in variables.marks)))
          .filter(key, key.startsWith('refit.dev/approve'))
    - name: oldLines
      expression: "variables.oldMarks[?'refit.dev/writers'].orValue('').split('\\n').filter(line, line != '')"
    - name: lines
      expression: >-
        oldObject == null ? ['1 - * ' + request.userInfo.username]
        : variables.oldLines.filter(line, size(variables.oldLines) - variables.oldLines.indexOf(line) < 10)
          + [[string(oldObject.metadata.generation + (size(variables.fields) > 0 ? 1 : 0)), string(oldObject.metadata.uid),
              variables.changed.map(name, string(name)).join(','), string(request.userInfo.username)].join(' ')]
    - name: text
      expression: variables.lines.map(line, string(line)).join('\n')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          oldObject != null && size(variables.changed) == 0 ? []
          : has(object.metadata.annotations)
          ? [JSONPatch{op: 'add', path: '/metadata/annotations/refit.dev~1writers', value: variables.text}]
          : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'refit.dev/writers': variables.text}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: signing.refit.dev
spec:
  policyName: signing.refit.dev
