apiVersion: apps/v1
kind: Deployment
metadata:
  name: locksight-web
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: web}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      automountServiceAccountToken: false
      # Or the Service's address would arrive in variables that start with LOCKSIGHT_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: locksight
          args: [serve, --no-worker, --host, 0.0.0.0]
          envFrom:
            - secretRef: {name: locksight}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 100
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          lifecycle:
            # Keeps answering until the Service has stopped sending here.
            preStop: {exec: {command: [sleep, "5"]}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {sizeLimit: 16Mi}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: locksight
spec:
  selector: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: locksight-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: web}
