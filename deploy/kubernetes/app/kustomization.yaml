apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../sink]
nameSuffix: -app
labels:
  - { pairs: { lakewake/sink: app }, includeSelectors: true }
