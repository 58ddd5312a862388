# Add the patch to flux-system/kustomization.yaml, which `flux bootstrap` wrote. Without it, a commit that mends an
# upgrade waits until the health check of the one before has timed out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gotk-components.yaml
  - gotk-sync.yaml
patches:
  - target: {kind: Deployment, name: kustomize-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --feature-gates=CancelHealthCheckOnNewRevision=true
