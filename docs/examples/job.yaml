# Applies the installation file in the ConfigMap "mesh". Apply runner-rbac.yaml first.
apiVersion: batch/v1
kind: Job
metadata: {name: meshctl, namespace: meshctl}
spec:
  # A run that was cut off is finished by the next.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # Bad input and a blocked plan need a person.
      - {action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}
  template:
    metadata:
      # A proxy would make the run depend on the mesh that it changes.
      labels: {sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none, kuma.io/sidecar-injection: disabled}
      annotations: {linkerd.io/inject: disabled, consul.hashicorp.com/connect-inject: "false"}
    spec:
      serviceAccountName: meshctl
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: meshctl
          # make dist builds this image. Copy it to your own registry.
          image: registry.example.com/meshctl:latest
          args: [apply, /mesh/mesh.yaml, --yes, --backup-dir, "s3://backups/mesh", --encrypt-to, $(RECIPIENT)]
          envFrom:
            # It holds RECIPIENT, which is an age public key, and the AWS_* settings.
            - secretRef: {name: meshctl-backups}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: mesh, mountPath: /mesh, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: mesh, configMap: {name: mesh}}
        - {name: tmp, emptyDir: {}}
