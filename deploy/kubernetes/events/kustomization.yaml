apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../sink]
nameSuffix: -events
labels:
  - { pairs: { lakewake/sink: events }, includeSelectors: true }
