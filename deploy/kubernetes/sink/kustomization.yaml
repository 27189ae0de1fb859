apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, disruption-budget.yaml]
labels:
  - { pairs: { app.kubernetes.io/name: lakewake }, includeSelectors: true }
