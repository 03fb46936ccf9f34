# The least that the group meshctl-readers needs for status, check, and every command with --plan.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshctl-reader
rules:
  # Anything in a namespace can be foreign, so every kind must be listable.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list]}
  # Helm's records, certificates, and a mesh's settings.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshctl-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshctl-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshctl-readers}
