apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualnodes.appmesh.k8s.aws}
spec:
  group: appmesh.k8s.aws
  scope: Namespaced
  names: {kind: VirtualNode, plural: virtualnodes}
  versions: [{name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
