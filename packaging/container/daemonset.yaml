# One agent on each node. Set the image and the collector's URL, and then:
#
#   kubectl apply -f daemonset.yaml
#   kubectl -n pybpf create secret generic pybpf-agent --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Namespace
metadata:
  name: pybpf
  labels:
    pod-security.kubernetes.io/enforce: privileged # for hostPID and the capabilities
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pybpf-agent
  namespace: pybpf
data:
  agent.conf: |
    # otlp = http://otel-collector.observability.svc:4318
    keep = 2d
    max-size = 500M
    listen = :7071
    token-file = /run/secrets/pybpf/token
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pybpf-agent
  namespace: pybpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pybpf-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pybpf-agent
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: pybpf:0.1.0
          args: [agent, --config=/etc/pybpf/agent.conf, --host=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 7071
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes gives no ambient capabilities, so no other user could hold these.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                # To sample, and to read processes and their files.
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                # To open a library that an upgrade has replaced, and to name kernel frames.
                - CHECKPOINT_RESTORE
                - SYSLOG
                # Debian's and Ubuntu's kernels demand this for perf events, and so do many default
                # seccomp profiles. The agent gives it up as it starts.
                - SYS_ADMIN
            seccompProfile:
              type: RuntimeDefault
            # By default, these two let a container read only processes that are confined alike.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - { name: config, mountPath: /etc/pybpf, readOnly: true }
            - { name: token, mountPath: /run/secrets/pybpf, readOnly: true }
            - { name: store, mountPath: /var/lib/pybpf }
            - { name: pod-names, mountPath: /var/log/pods, readOnly: true }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
      volumes:
        - name: config
          configMap:
            name: pybpf-agent
        - name: token
          secret:
            secretName: pybpf-agent
        - name: store
          hostPath: { path: /var/lib/pybpf, type: DirectoryOrCreate }
        - name: pod-names
          hostPath: { path: /var/log/pods, type: Directory }
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
