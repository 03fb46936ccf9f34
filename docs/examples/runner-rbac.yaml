# What a run that changes a mesh needs. Whoever may install a mesh may grant any right, so guard this account as you
# would an administrator's.
apiVersion: v1
kind: Namespace
metadata: {name: meshctl}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: meshctl, namespace: meshctl}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: meshctl-runner}
rules:
  # Anything in a namespace can be foreign, so every kind must be readable.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  # What the charts ship, the lock, and the workloads that are restarted.
  - apiGroups: [""]
    resources: [configmaps, endpoints, namespaces, persistentvolumeclaims, pods, resourcequotas, secrets, serviceaccounts, services]
    verbs: &change [get, create, update, patch, delete]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - coordination.k8s.io
      - discovery.k8s.io
      - networking.k8s.io
      - policy
      - rbac.authorization.k8s.io
    resources: ["*"]
    verbs: *change
  # The resources of Linkerd, Istio and Kuma. Keep your mesh's groups, and add those of anything that --foreign deletes.
  - apiGroups:
      - gateway.networking.k8s.io
      - linkerd.io
      - multicluster.linkerd.io
      - policy.linkerd.io
      - workload.linkerd.io
      - extensions.istio.io
      - networking.istio.io
      - security.istio.io
      - telemetry.istio.io
      - kuma.io
    resources: ["*"]
    verbs: *change
  # Each run leaves an Event.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # A chart grants its controllers rights that this role lacks.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [bind, escalate]}
  # Webhooks are probed through the API server, and a crash is explained from the pod's log.
  - {apiGroups: [""], resources: [services/proxy, pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: meshctl-runner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshctl-runner}
subjects:
  - {kind: ServiceAccount, name: meshctl, namespace: meshctl}
