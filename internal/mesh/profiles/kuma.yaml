apiVersion: meshctl/v1
kind: Profile
name: kuma
title: Kuma
source: github.com/kumahq/kuma
repositories:
  - url: https://kumahq.github.io/charts

components:
  - name: control-plane
    role: control-plane
    chart: kuma
    namespace: kuma-system
    program: {workload: "*-control-plane", container: control-plane}
    anchors:
      - {kind: Deployment.apps, name: kuma-control-plane, labels: {app.kubernetes.io/name: kuma}}
    markers:
      - labels: {app.kubernetes.io/name: kuma}

crdGroups: [kuma.io]

names:
  - kind: "*.admissionregistration.k8s.io"
    name: kuma-admission-mutating-webhook-configuration|kuma-validating-webhook-configuration
  - kind: ClusterRole.rbac.authorization.k8s.io|ClusterRoleBinding.rbac.authorization.k8s.io
    name: kuma-control-plane|kuma-control-plane-*|kuma-cni|kuma-*-job|kuma-install-crds
  - {kind: DaemonSet.apps|ConfigMap|ServiceAccount, name: kuma-cni|kuma-cni-*, namespace: kube-system}

runtime:
  home:
    - {kind: Lease.coordination.k8s.io, name: cp-leader-lease}
    - {kind: ConfigMap, name: kuma-cluster-id|kuma-*-dns-vips|cp-leader|kuma-cp-leader}
    # Users' own Kuma secrets have the same types as these, so only the name tells them apart.
    - kind: Secret
      name: "admin-user-token|envoy-admin-ca|inter-cp-ca|*-token-signing-key|*-token-signing-key-*|zone-token-signing-public-key-*|\
        *.ca-builtin-cert-*|*.ca-builtin-key-*"
    - {kind: MeshTimeout.kuma.io, name: mesh-timeout-all-*|mesh-gateways-timeout-all-*}
    - {kind: MeshRetry.kuma.io, name: mesh-retry-all-*}
    - {kind: MeshCircuitBreaker.kuma.io, name: mesh-circuit-breaker-all-*}
    - {kind: HostnameGenerator.kuma.io, name: "synced-*-service|synced-*-service-*|local-mesh-external-service|local-universal-mesh-service"}
  anywhere:
    - {kind: Mesh.kuma.io|Zone.kuma.io, name: default}
    - kind: "*Insight.kuma.io|Dataplane.kuma.io|ZoneIngress.kuma.io|ZoneEgress.kuma.io"
    - {kind: "*.kuma.io", labels: {kuma.io/managed-by: k8s-controller}}
    - {kind: NetworkAttachmentDefinition.k8s.cni.cncf.io, name: kuma-cni}
    - {kind: GatewayClass.gateway.networking.k8s.io, name: kuma, fields: {spec.controllerName: "*kuma.io/*"}}

hooks:
  - hook: "*-delete-webhook"
    expects: {kind: ValidatingWebhookConfiguration.admissionregistration.k8s.io, name: "*kuma*-validating-webhook-configuration|kong-mesh-validating-webhook-configuration"}

nodeTaints: [NodeReadiness]

injection:
  proxies: [kuma-sidecar]
  initContainers: [kuma-init, kuma-validation]
  webhooks: "*kuma-injector.kuma.io"
  rules:
    - namespace: {name: kube-system}
    - pod: {labels: {kuma.io/sidecar-injection: disabled|false|no}}
    - pod: {labels: {openshift.io/build.name: "*"}}
    - pod: {labels: {openshift.io/deployer-pod-for.name: "*"}}
    - {pod: {labels: {kuma.io/sidecar-injection: enabled|true}}, namespace: {labels: {kuma.io/sidecar-injection: "*"}}, inject: true}
    - {namespace: {labels: {kuma.io/sidecar-injection: enabled|true}}, inject: true}
  optIn:
    labels: {kuma.io/sidecar-injection: enabled|true}
  probe:
    labels: {kuma.io/sidecar-injection: enabled}

strictPolicies:
  - {kind: Mesh.kuma.io, fields: {spec.mtls.enabledBackend: "!", spec.mtls: "!*PERMISSIVE*"}}
  - {kind: MeshTLS.kuma.io, fields: {spec: '*"Strict"*'}}
  # With one of these, the mode is strict whatever the Mesh says.
  - {kind: MeshIdentity.kuma.io}
policies:
  - {purpose: authorization, match: {kind: MeshTrafficPermission.kuma.io|TrafficPermission.kuma.io}}
  - {purpose: mutual TLS, match: {kind: MeshTLS.kuma.io}}
  - {purpose: routing, match: {kind: MeshHTTPRoute.kuma.io|MeshTCPRoute.kuma.io|TrafficRoute.kuma.io}}
  - {purpose: routing, match: {kind: HTTPRoute.gateway.networking.k8s.io, fields: {spec.parentRefs: '*"Service"*'}}}
  - {purpose: resilience, match: {kind: MeshRetry.kuma.io|MeshTimeout.kuma.io|MeshCircuitBreaker.kuma.io|MeshRateLimit.kuma.io|MeshLoadBalancingStrategy.kuma.io}}
  - {purpose: egress, match: {kind: MeshExternalService.kuma.io|MeshPassthrough.kuma.io}}
  - {purpose: telemetry, match: {kind: MeshAccessLog.kuma.io|MeshMetric.kuma.io|MeshTrace.kuma.io}}
  - {purpose: proxy settings, match: {kind: MeshProxyPatch.kuma.io|ContainerPatch.kuma.io}}

rotation:
  refusal: >-
    A Kuma Mesh has one CA at a time, and no issuer apart from it. Its backend can change only while mTLS is off, so every call
    would be plaintext meanwhile. From Kuma 2.12, a second MeshIdentity can overlap the first; that is a change to your own policies.

versions:
  maxStep: 2
  crossings:
    - {from: "2.14", to: "3.0", steps: "https://github.com/kumahq/kuma/blob/master/UPGRADE.md"}
federated:
  - {kind: Deployment.apps, name: "*-control-plane", fields: {spec.template.spec.containers: "*KUMA_MULTIZONE_ZONE_GLOBAL_ADDRESS*"}}
settings:
  vital:
    - {kind: Deployment.apps, name: "*-control-plane", field: "*.env[KUMA_MODE].value|*.env[KUMA_MULTIZONE_ZONE_NAME].value|*.env[KUMA_STORE_TYPE].value"}
  proxy:
    - {kind: Deployment.apps, name: "*-control-plane", field: "*.env[KUMA_RUNTIME_KUBERNETES_INJECTOR_*|*.env[KUMA_INJECTOR_*|*.env[KUMA_EXPERIMENTAL_SIDECAR_*"}
    - {kind: ConfigMap, name: "*-control-plane-config", field: "data.*.runtime.kubernetes.injector.*"}
