# One Deployment for each sink, all with the same settings. To add a sink, copy the folder `app`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [app, events]
images:
  - { name: lakewake, newName: registry.example.com/lakewake, newTag: 0.1.0 }
# The name gets a hash, so that new settings roll the pods.
configMapGenerator:
  - { name: lakewake, files: [lakewake.yaml] }
