apiVersion: apps/v1
kind: Deployment
metadata:
  name: locksight-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: locksight, app.kubernetes.io/component: worker}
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
        - name: worker
          image: locksight
          args: [worker, --host, 0.0.0.0, --port, "8000"]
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
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 9Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {sizeLimit: 20Gi}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
