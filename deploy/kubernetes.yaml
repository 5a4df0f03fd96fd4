# Needs the TLS secret `edgesift-tls`, and a volume claim `edgesift` that many pods can read, with `bundle/` and
# `tokens.db` on it. docs/deploy.md has the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: edgesift
spec:
  selector:
    matchLabels: {app: edgesift}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: edgesift}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      # Five seconds to leave the load balancer, and ten to drain.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: edgesift
          image: edgesift:latest
          args:
            - serve
            - /data/bundle
            - --host=0.0.0.0
            - --tls
            - /tls/tls.crt
            - /tls/tls.key
            - --tokens=/data/tokens.db
            - --metrics-host=0.0.0.0
            - --metrics-port=9090
            # A pod sees all the node's cores, whatever it has asked for.
            - --threads=1
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          # Kubernetes' own gRPC probe cannot use TLS.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: edgesift, readOnly: true}
        - name: tls
          secret: {secretName: edgesift-tls, defaultMode: 288}  # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: edgesift
spec:
  type: LoadBalancer
  selector: {app: edgesift}
  ports:
    - {name: grpc, port: 443, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: edgesift
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: edgesift}
  minReplicas: 2
  maxReplicas: 50
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: edgesift
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: edgesift}
