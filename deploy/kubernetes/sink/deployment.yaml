apiVersion: apps/v1
kind: Deployment
metadata:
  name: lakewake
spec:
  # One holds the sink's lease, and the other stands by.
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: lakewake }
  template:
    metadata:
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
    spec:
      automountServiceAccountToken: false
      # A Service named lakewake would set LAKEWAKE_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: lakewake }
      containers:
        - name: lakewake
          image: lakewake
          args: [run, --sink, $(SINK)]
          env:
            - name: SINK
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['lakewake/sink']" }
            - { name: LAKEWAKE_CONFIG, value: /etc/lakewake/lakewake.yaml }
          envFrom:
            - secretRef: { name: lakewake }
          ports:
            - { name: metrics, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 4
          resources:
            requests: { cpu: 250m, memory: 1Gi, ephemeral-storage: 1Gi }
            # memory_limit covers DuckDB. Node and the sink's buffers come on top.
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/lakewake, readOnly: true }
            - { name: spill, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: lakewake } }
        - { name: spill, emptyDir: {} }
