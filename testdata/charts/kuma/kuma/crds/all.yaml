---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshes.kuma.io
spec:
  group: kuma.io
  scope: Cluster
  names: {kind: Mesh, plural: meshes}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshtimeouts.kuma.io
spec:
  group: kuma.io
  scope: Namespaced
  names: {kind: MeshTimeout, plural: meshtimeouts}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
