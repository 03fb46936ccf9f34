apiVersion: meshctl/v1
kind: Profile
name: appmesh
title: AWS App Mesh
implied: last
endOfLife: AWS App Mesh reached its end of life on 2026-09-30, and its resources in AWS are out of reach.

components:
  - name: control-plane
    role: control-plane
    chart: appmesh-controller
    namespace: appmesh-system
    anchors:
      - {kind: Deployment.apps, labels: &controller {app.kubernetes.io/name: appmesh-controller}}
    markers:
      - labels: *controller

crdGroups: [appmesh.k8s.aws]

names:
  - {kind: "*.admissionregistration.k8s.io|*.rbac.authorization.k8s.io", name: "*appmesh-controller-*"}

runtime:
  home:
    - {kind: Lease.coordination.k8s.io|ConfigMap, name: appmesh-controller-leader-election}

finalizers:
  - name: finalizers.appmesh.k8s.aws/*
    effect: Deleting these objects deletes their AWS resources. Since App Mesh has ended, their finalizers may never clear.

injection:
  proxies: [envoy]
  proxyVariable: APPMESH_RESOURCE_ARN|APPMESH_VIRTUAL_NODE_NAME
  initContainers: [proxyinit]
  webhooks: mpod.appmesh.k8s.aws
  ownVersions: true
  rules:
    - pod: {annotations: {appmesh.k8s.aws/sidecarInjectorWebhook: disabled}}
    # The webhook is called for a namespace that says "disabled" too, so that its pods can opt in.
    - pod: {annotations: &enabled {appmesh.k8s.aws/sidecarInjectorWebhook: enabled}}
      namespace: {labels: &called {appmesh.k8s.aws/sidecarInjectorWebhook: enabled|disabled}}
      inject: true
    - {namespace: {labels: *enabled}, inject: true}
  optIn: {labels: *called, annotations: *enabled}
  probe: {annotations: *enabled}
  probeSelectors:
    - {kind: VirtualNode.appmesh.k8s.aws, fields: {spec.podSelector: "*"}}
  probeDenials: "*no matching VirtualNode*|*multiple matching Virtual*|*use podSelector on one*"

strictPolicies:
  - {kind: VirtualNode.appmesh.k8s.aws, fields: {spec.listeners: '*"STRICT"*'}}
policies:
  - {purpose: routing, match: {kind: VirtualRouter.appmesh.k8s.aws|VirtualService.appmesh.k8s.aws|GatewayRoute.appmesh.k8s.aws}}
  - {purpose: resilience, match: {kind: VirtualNode.appmesh.k8s.aws}}
