apiVersion: apps/v1
kind: Deployment
metadata:
  name: icefence-worker
spec:
  replicas: 2 # More than there are partitions stand idle.
  selector:
    matchLabels: &labels {app.kubernetes.io/name: icefence, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: icefence-worker
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # A worker waits up to round.timeout and 10 s for its last commit.
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: *labels}}
      containers:
        - name: worker
          image: icefence
          args: [worker, --config, /etc/icefence/icefence.yaml]
          ports:
            - {name: http, containerPort: 8080}
          # Never /healthz: a restart cures neither a catalog outage nor a stopped table.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/icefence, readOnly: true}
            - {name: secrets, mountPath: /etc/icefence-secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: icefence}}
        - {name: secrets, secret: {secretName: icefence}}
        - {name: tmp, emptyDir: {}} # Spilled rows, and the indexes of keyed tables, which are only caches.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: icefence-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: icefence, app.kubernetes.io/component: worker}
---
# Bind a cloud role to it for storage, Glue or MSK.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: icefence-worker
