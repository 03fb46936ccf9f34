# Source of the references: linkerd/website, reference/authorization-policy.md.
references:
  - {kind: &server Server.policy.linkerd.io, at: spec.podSelector, to: pods}
  - {kind: AuthorizationPolicy.policy.linkerd.io|HTTPLocalRateLimitPolicy.policy.linkerd.io, at: spec.targetRef, to: object, of: [*server]}
  - {kind: AuthorizationPolicy.policy.linkerd.io, at: spec.requiredAuthenticationRefs, to: object, of: [ServiceAccount], remote: true}
  - {kind: ServerAuthorization.policy.linkerd.io, at: spec.server.name, to: object, of: [*server]}
  - {kind: ServerAuthorization.policy.linkerd.io, at: spec.client.meshTLS.serviceAccounts, to: object, of: [ServiceAccount], remote: true}
  - {kind: MeshTLSAuthentication.policy.linkerd.io, at: spec.identityRefs, to: object, of: [ServiceAccount], remote: true}
  - kind: MeshTLSAuthentication.policy.linkerd.io|ServerAuthorization.policy.linkerd.io
    at: spec.identities|spec.client.meshTLS.identities
    extract: '^(?P<name>[^.*]+)\.(?P<namespace>[^.*]+)\.serviceaccount\.identity\.'
    to: object
    of: [ServiceAccount]
    remote: true
  - kind: MeshTLSAuthentication.policy.linkerd.io|ServerAuthorization.policy.linkerd.io
    at: spec.identities|spec.client.meshTLS.identities
    extract: '\.serviceaccount\.identity\.[^.]+\.(?P<name>.+)$'
    to: setting
    what: trust domain
    among: [{kind: ConfigMap, name: linkerd-config, at: data.values.identityTrustDomain|data.values.clusterDomain, first: true}]
    remote: true
    advice: List the identities of both domains in it first.
linked:
  - {kind: Link.multicluster.linkerd.io}
  - {kind: ServiceAccount, name: linkerd-service-mirror-remote-access-*}

notes:
  - since: edge-25.2.2
    kind: Deployment.apps
    name: jaeger-injector
    labels: {linkerd.io/extension: "*jaeger"}
    severity: warning
    says: proxies send traces by OpenTelemetry's protocol, and no longer by OpenCensus'.
    advice: Make sure that your collector accepts it.
    source: linkerd/linkerd2#13491
  - since: edge-25.8.2
    kind: ConfigMap
    name: linkerd-config
    at: data.values.proxyInit.iptablesMode
    was: legacy
    is: nft
    unless: [proxyInit.iptablesMode]
    severity: info
    says: pods set up their redirection with nftables.
    advice: For nodes without it, set proxyInit.iptablesMode=legacy.
    source: linkerd/linkerd2#14326
  - since: edge-25.10.1
    kind: Namespace|Deployment.apps|StatefulSet.apps|DaemonSet.apps|CronJob.batch
    at: annotations.config.linkerd.io/trace-collector|annotations.config.alpha.linkerd.io/trace-collector-service-account
    severity: warning
    says: the jaeger extension, which read this annotation, is gone.
    advice: Name the collector in the control plane's proxy.tracing values.
    source: linkerd/linkerd2#14557 and linkerd/linkerd2#14558
  - since: edge-26.5.2
    kind: ConfigMap
    name: linkerd-config
    at: data.values.proxy.nativeSidecar
    was: "false"
    is: "true"
    unless: [proxy.nativeSidecar]
    severity: info
    says: the proxy is injected as a native sidecar, among the init containers.
    advice: To keep it among the containers, set proxy.nativeSidecar=false.
    source: linkerd/linkerd2#15267

encrypts: true
annotations:
  - {key: config.linkerd.io/skip-outbound-ports, purpose: outbound ports that bypass the proxy, traffic: true}
  - {key: config.linkerd.io/skip-inbound-ports, purpose: inbound ports that bypass the proxy, traffic: true}
  - {key: config.linkerd.io/skip-subnets, purpose: addresses that bypass the proxy, traffic: true}
  - {key: config.linkerd.io/opaque-ports, purpose: ports whose protocol is not detected, traffic: true}
  - {key: config.linkerd.io/default-inbound-policy, purpose: who may call by default, traffic: true}
  - {key: retry.linkerd.io/*, purpose: retries, traffic: true}
  - {key: timeout.linkerd.io/*, purpose: timeouts, traffic: true}
  - {key: balancer.linkerd.io/*, purpose: circuit breaking, traffic: true}
  - {key: config.linkerd.io/proxy-cpu-request, purpose: the proxy's CPU request}
  - {key: config.linkerd.io/proxy-cpu-limit, purpose: the proxy's CPU limit}
  - {key: config.linkerd.io/proxy-memory-request, purpose: the proxy's memory request}
  - {key: config.linkerd.io/proxy-memory-limit, purpose: the proxy's memory limit}
  - {key: config.linkerd.io/proxy-log-level, purpose: the proxy's log level}
  - {key: config.linkerd.io/*|config.alpha.linkerd.io/*|config.beta.linkerd.io/*, purpose: a setting of the proxy}

support:
  asOf: "2026-08-31"
  source: linkerd.io's reference of Kubernetes versions; the project gives no end dates
  lines:
    - {line: "2.14", kubernetes: ["1.21", "1.28"]}
    - {line: "2.15", kubernetes: ["1.22", "1.29"]}
    - {line: "2.16", kubernetes: ["1.22", "1.29"]}
    - {line: "2.17", kubernetes: ["1.22", "1.31"]}
    - {line: "2.18", kubernetes: ["1.23", "1.32"]}
    - {line: "2.19", kubernetes: ["1.23", "1.35"]}
    - {line: "2.20", kubernetes: ["1.31", "1.35"]}
