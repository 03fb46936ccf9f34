# Source of the references: kumahq/kuma, api/common/v1alpha1/targetref.go.
references:
  - kind: &policies "MeshTrafficPermission.kuma.io|MeshHTTPRoute.kuma.io|MeshTCPRoute.kuma.io|MeshRetry.kuma.io|MeshTimeout.kuma.io|\
      MeshCircuitBreaker.kuma.io|MeshRateLimit.kuma.io|MeshLoadBalancingStrategy.kuma.io|MeshHealthCheck.kuma.io|MeshFaultInjection.kuma.io|\
      MeshAccessLog.kuma.io|MeshMetric.kuma.io|MeshTrace.kuma.io|MeshTLS.kuma.io|MeshProxyPatch.kuma.io|MeshPassthrough.kuma.io"
    at: &targets spec.targetRef|spec.to.targetRef|spec.from.targetRef|spec.to.rules.default.backendRefs
    where: {kind: MeshService|MeshServiceSubset}
    extract: "^(?P<name>[^_]+)_(?P<namespace>[^_]+)_svc"
    to: object
    of: [Service]
    always: true
    remote: true
  - {kind: *policies, at: *targets, where: {kind: MeshService}, extract: "^(?P<name>[^_]+)$", to: object, of: [MeshService.kuma.io, Service], remote: true}
  - {kind: *policies, at: *targets, where: {kind: MeshGateway|MeshHTTPRoute|MeshExternalService|MeshMultiZoneService}, to: object, remote: true}
  - {kind: *policies, at: labels.kuma.io/mesh, to: object, of: [Mesh.kuma.io], also: default}
  - {kind: Mesh.kuma.io, at: spec.mtls.enabledBackend, to: setting, what: backend, among: [{at: spec.mtls.backends.name}], also: "|"}
linked:
  - &plane {kind: Deployment.apps, name: "*-control-plane", at: "spec.template.spec.containers.env[KUMA_MULTIZONE_ZONE_GLOBAL_ADDRESS]"}
  - {<<: *plane, at: "spec.template.spec.containers.env[KUMA_MODE].value", is: global}

fixed:
  - {<<: *plane, what: zone, at: "spec.template.spec.containers.env[KUMA_MULTIZONE_ZONE_NAME].value"}

notes:
  - <<: *plane
    since: "2.13"
    at: "spec.template.spec.containers.env[KUMA_RUNTIME_KUBERNETES_SERVICE_ACCOUNT_NAME]"
    severity: warning
    says: the control plane no longer reads this variable.
    advice: List the account in KUMA_RUNTIME_KUBERNETES_ALLOWED_USERS.
    source: &upgrade kumahq/kuma, UPGRADE.md
  - since: "2.13"
    kind: MeshTrust.kuma.io
    at: spec.origin
    severity: warning
    says: a MeshTrust has its origin in its status.
    advice: Take the field out of what you apply.
    source: *upgrade
  - since: "2.14"
    kind: MeshAccessLog.kuma.io
    at: "spec.to.default.backends.openTelemetry.attributes.key|spec.from.default.backends.openTelemetry.attributes.key|\
      spec.rules.default.backends.openTelemetry.attributes.key"
    not: "^[a-z]([._]?[a-z0-9])*$"
    says: the key of an OpenTelemetry attribute has only lower-case letters, digits, and single dots or underscores.
    advice: Rename the attribute first, or the policy can no longer be applied.
    source: *upgrade
  - <<: *plane
    since: "2.14"
    at: "spec.template.spec.containers.env[KUMA_DNS_SERVER_DOMAIN].value"
    is: .*
    says: the control plane refuses a DNS domain that starts with a dot.
    advice: Take the dot away.
    source: *upgrade
  - since: "2.14"
    kind: HostnameGenerator.kuma.io
    at: spec.template
    is: .*|*..*
    says: a template that gives no valid DNS name makes no hostname.
    advice: Correct the template.
    source: *upgrade
  - since: "2.14"
    kind: MeshMultiZoneService.kuma.io
    at: name
    not: "^.{1,63}$"
    severity: warning
    says: names of more than 63 characters are deprecated for this kind.
    advice: Write it again under a shorter name.
    source: *upgrade

annotations:
  - {key: traffic.kuma.io/exclude-outbound-ports, purpose: outbound ports that bypass the proxy, traffic: true}
  - {key: traffic.kuma.io/exclude-inbound-ports, purpose: inbound ports that bypass the proxy, traffic: true}
  - {key: traffic.kuma.io/exclude-outbound-ips, purpose: addresses that bypass the proxy, traffic: true}
  - {key: traffic.kuma.io/*|kuma.io/transparent-proxying*|kuma.io/direct-access-services|kuma.io/gateway, purpose: what the proxy captures, traffic: true}
  - {key: kuma.io/container-patches|kuma.io/sidecar-env-vars|kuma.io/envoy-*|kuma.io/drain-time|prometheus.metrics.kuma.io/*, purpose: a setting of the proxy}
joining:
  # The default Mesh has no mTLS (pkg/defaults/mesh.go), and with mTLS a call needs a permission.
  encryption:
    - {kind: Mesh.kuma.io, at: spec.mtls.enabledBackend, is: "!"}
    - {kind: MeshIdentity.kuma.io}
  permission:
    - {kind: MeshTrafficPermission.kuma.io|TrafficPermission.kuma.io}

support:
  asOf: "2026-08-21"
  source: kumahq/kuma, versions.yml, with the Kubernetes versions that its CI tests
  lines:
    - {line: "2.7", ends: "2026-10-19", kubernetes: ["1.25", "1.31"]}
    - {line: "2.8", ends: "2025-06-24"}
    - {line: "2.9", ends: "2026-10-22", kubernetes: ["1.25", "1.31"]}
    - {line: "2.10", ends: "2026-03-20", kubernetes: ["1.25", "1.31"]}
    - {line: "2.11", ends: "2026-12-10", kubernetes: ["1.27", "1.32"]}
    - {line: "2.12", ends: "2026-09-09", kubernetes: ["1.27", "1.32"]}
    - {line: "2.13", ends: "2027-12-22", kubernetes: ["1.31", "1.34"]}
    - {line: "2.14", ends: "2027-06-12", kubernetes: ["1.32", "1.35"]}
