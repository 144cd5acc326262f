# nettraced on every node, with its HTTP front beside it. docs/installing.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: nettraced
  labels:
    # No stricter level admits hostPID or these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nettraced
  namespace: nettraced
data:
  nettraced.conf: |
    # The serve container's runAsGroup.
    group = 65532
    history-size = 1GB
    # Below the container's limit.
    max-memory = 768MB
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nettraced
  namespace: nettraced
  labels:
    app.kubernetes.io/name: nettraced
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nettraced
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nettraced
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
      tolerations:
        - operator: Exists
          effect: NoSchedule
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nettraced
          image: nettraced:0.1.0
          command: [nettraced, --config, /etc/nettraced/nettraced.conf]
          securityContext:
            # Kubernetes passes added capabilities to root alone.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # nettraced(8) gives the reason for each. SYS_ADMIN is dropped after start-up.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_OVERRIDE, SYSLOG, CHECKPOINT_RESTORE, SYS_ADMIN,
                    SETUID, SETGID, KILL]
            # The default profiles forbid reading the processes of other containers.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              cpu: "1"
              memory: 1Gi
          startupProbe:
            exec:
              command: [nettracectl, status]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec:
              command: [nettracectl, status]
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/nettraced, readOnly: true}
            - {name: sockets, mountPath: /run/nettraced}
            - {name: history, mountPath: /var/lib/nettraced}
            # Its folder names give each pod's name and namespace, with no call to the API.
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
        - name: serve
          image: nettraced:0.1.0
          # The brackets suit an IPv4 address as well as an IPv6 one.
          command: [nettracectl, serve, --listen, "[$(POD_IP)]:9780", --token-file, /etc/token/token]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - {name: http, containerPort: 9780}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              cpu: 500m
              memory: 512Mi
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /healthz, which also fails while the daemon is down.
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 30
          volumeMounts:
            - {name: sockets, mountPath: /run/nettraced, readOnly: true}
            - {name: token, mountPath: /etc/token, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nettraced}
        - name: token
          secret: {secretName: nettraced-token}
        - name: sockets
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: history
          hostPath: {path: /var/lib/nettraced, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/log/pods, type: Directory}
