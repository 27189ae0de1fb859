apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lakewake
spec:
  maxUnavailable: 1
  # A pod is not ready while its sink is down, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: lakewake }
