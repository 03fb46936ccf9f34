# Add this to reader-rbac.yaml so that check can prove injection and reach webhooks.
# RBAC cannot tell a dry run from a real create, so it lets the group run pods in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: meshctl-prober, namespace: default}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: meshctl-prober, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: meshctl-prober}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshctl-readers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: meshctl-prober}
rules:
  - {apiGroups: [""], resources: [services/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: meshctl-prober}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshctl-prober}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshctl-readers}
