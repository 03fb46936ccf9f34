apiVersion: meshctl/v1
kind: Profile
name: linkerd
title: Linkerd
source: linkerd
repositories:
  - {url: https://helm.linkerd.io/stable, versions: "stable-*|1.*|2.1*|30.*"}
  - {url: https://helm.linkerd.io/edge}

components:
  - name: crds
    role: crds
    chart: linkerd-crds
    chartVersions:
      - {versions: stable-2.12.*, chart: 1.4.0}
      - {versions: stable-2.13.0|stable-2.13.1, chart: 1.6.0}
      - {versions: stable-2.13.*, chart: 1.6.1}
      - {versions: stable-2.14.*, chart: 1.8.0}
    namespace: linkerd
    markers:
      - {kind: CustomResourceDefinition.apiextensions.k8s.io, labels: {linkerd.io/control-plane-ns: "*"}}
  - name: cni
    role: cni
    chart: linkerd2-cni
    release: linkerd-cni
    namespace: linkerd-cni
    optional: true
    set: ["control-plane:cniEnabled=true"]
    anchors:
      - {kind: DaemonSet.apps, name: linkerd-cni, labels: {linkerd.io/cni-resource: "true"}}
    markers:
      - labels: {linkerd.io/cni-resource: "true"}
  - name: control-plane
    role: control-plane
    chart: linkerd-control-plane
    formerCharts: [linkerd2]
    namespace: linkerd
    needs: [crds, cni]
    program: {workload: linkerd-identity, container: identity}
    anchors:
      - kind: Deployment.apps
        name: linkerd-identity|linkerd-destination|linkerd-proxy-injector
        labels: {linkerd.io/control-plane-component: "*"}
    markers:
      - labels: {linkerd.io/control-plane-ns: "*"}
  - name: viz
    role: extension
    chart: linkerd-viz
    namespace: linkerd-viz
    needs: [control-plane]
    homeValue: linkerdNamespace
    optional: true
    program: {workload: tap, container: tap}
    anchors:
      - {kind: Deployment.apps, name: tap|tap-injector|metrics-api, labels: {linkerd.io/extension: &viz viz|linkerd-viz}}
    markers:
      - labels: {linkerd.io/extension: *viz}
  - name: multicluster
    role: extension
    chart: linkerd-multicluster
    namespace: linkerd-multicluster
    needs: [control-plane]
    homeValue: linkerdNamespace
    optional: true
    anchors:
      - kind: Deployment.apps
        name: linkerd-gateway|linkerd-local-service-mirror
        labels: {linkerd.io/extension: &multicluster multicluster|linkerd-multicluster}
    markers:
      - labels: {linkerd.io/extension: *multicluster}
  - name: link
    role: extension
    chart: linkerd-multicluster-link
    namespace: linkerd-multicluster
    needs: [multicluster]
    optional: true
  - name: jaeger
    role: extension
    chart: linkerd-jaeger
    retiredIn: edge-25.10.1
    namespace: linkerd-jaeger
    needs: [control-plane]
    homeValue: linkerdNamespace
    optional: true
    anchors:
      - {kind: Deployment.apps, name: jaeger-injector, labels: {linkerd.io/extension: &jaeger jaeger|linkerd-jaeger}}
    markers:
      - labels: {linkerd.io/extension: *jaeger}

crdGroups: [linkerd.io, policy.linkerd.io, workload.linkerd.io, multicluster.linkerd.io]
sharedCRDGroups: [split.smi-spec.io]
ownershipMarks:
  labels: {linkerd.io/control-plane-ns: "*", helm.sh/chart: "linkerd*"}
  annotations: {linkerd.io/created-by: "*"}

names:
  - kind: "*.admissionregistration.k8s.io"
    name: linkerd-*-webhook-config
  - {kind: APIService.apiregistration.k8s.io, name: "*.linkerd.io"}
  - kind: ClusterRole.rbac.authorization.k8s.io|ClusterRoleBinding.rbac.authorization.k8s.io
    name: "linkerd-*-identity|linkerd-*-destination|linkerd-*-proxy-injector|linkerd-*-tap|linkerd-*-tap-admin|linkerd-*-tap-auth-delegator|\
      linkerd-*-metrics-api|linkerd-*-prometheus|linkerd-*-web-*|linkerd-policy|linkerd-destination-policy|linkerd-heartbeat|\
      linkerd-tap-injector|linkerd-jaeger-injector|linkerd-cni|linkerd-*service-mirror-*|linkerd-multicluster-controller-*"
  - {kind: RoleBinding.rbac.authorization.k8s.io, name: linkerd-*-tap-auth-reader}
  - {kind: ConfigMap|ServiceAccount, name: linkerd-cni|linkerd-cni-config|linkerd-config|linkerd-identity-trust-roots, namespace: linkerd*|kube-system|default}

runtime:
  home:
    - kind: Lease.coordination.k8s.io
      name: policy-controller-write|linkerd-destination-endpoint-write|service-mirror-write-*|local-service-mirror-write
    - {kind: Secret, name: linkerd-config-overrides}
    # The credentials that linking a cluster stores.
    - {kind: Secret, name: cluster-credentials-*}
    - {kind: PodDisruptionBudget.policy, name: linkerd-service-mirror-*|linkerd-local-service-mirror}
  anywhere:
    - kind: Service|Endpoints
      labels: {mirror.linkerd.io/mirrored-service: "true", mirror.linkerd.io/cluster-name: "*"}
    - kind: Service|Endpoints
      labels: {mirror.linkerd.io/mirrored-service: "true"}
      annotations: {mirror.linkerd.io/remote-svc-fq-name: "*"}
    - kind: Service
      name: "*-federated"
      labels: {mirror.linkerd.io/mirrored-service: "true"}

injection:
  proxies: [linkerd-proxy]
  initContainers: [linkerd-init, linkerd-network-validator]
  webhooks: linkerd-proxy-injector.linkerd.io
  skipHostNetwork: true
  skipContainers: [istio-proxy, istio-init]
  rules:
    - namespace: {name: kube-system|cert-manager}
    - namespace: {labels: {config.linkerd.io/admission-webhooks: disabled}}
    - pod: {labels: {linkerd.io/control-plane-component: "*"}}
    - pod: {labels: {linkerd.io/cni-resource: "*"}}
    - pod: {annotations: {linkerd.io/inject: "!enabled|ingress|"}}
    - namespace: {annotations: {linkerd.io/inject: "!enabled|ingress|disabled|"}}
    - {pod: {annotations: {linkerd.io/inject: enabled|ingress}}, inject: true}
    - {namespace: {annotations: {linkerd.io/inject: enabled|ingress}}, inject: true}
  optIn:
    annotations: {linkerd.io/inject: enabled|ingress}
  probe:
    annotations: {linkerd.io/inject: enabled}
  homeLabel: linkerd.io/control-plane-ns
  versionAnnotation: linkerd.io/proxy-version
  pinAnnotation: config.linkerd.io/proxy-version
  trustAnnotation: linkerd.io/trust-root-sha256
  images:
    - {configMap: linkerd-config, dataKey: values, image: "{{.proxy.image.name}}:{{or .proxy.image.version .linkerdVersion}}"}
    - {configMap: linkerd-config, dataKey: values, image: "{{.proxyInit.image.name}}:{{.proxyInit.image.version}}"}
    - {configMap: linkerd-config, dataKey: values, image: "{{.debugContainer.image.name}}:{{or .debugContainer.image.version .linkerdVersion}}"}

strictPolicies:
  - annotations: {config.linkerd.io/default-inbound-policy: deny|all-authenticated|cluster-authenticated}
  - kind: Server.policy.linkerd.io
  - kind: ConfigMap
    name: linkerd-config
    fields: {data.values: "*defaultInboundPolicy: deny*|*defaultInboundPolicy: all-authenticated*|*defaultInboundPolicy: cluster-authenticated*"}
policies:
  - {purpose: authorization, match: {kind: AuthorizationPolicy.policy.linkerd.io|ServerAuthorization.policy.linkerd.io|MeshTLSAuthentication.policy.linkerd.io|NetworkAuthentication.policy.linkerd.io}}
  - {purpose: mutual TLS, match: {kind: Server.policy.linkerd.io}}
  - {purpose: routing, match: {kind: HTTPRoute.gateway.networking.k8s.io|GRPCRoute.gateway.networking.k8s.io, fields: {spec.parentRefs: '*"Service"*'}}}
  - {purpose: routing, match: {kind: HTTPRoute.policy.linkerd.io|ServiceProfile.linkerd.io}}
  - {purpose: resilience, match: {kind: ServiceProfile.linkerd.io|HTTPLocalRateLimitPolicy.policy.linkerd.io}}
  - {purpose: egress, match: {kind: EgressNetwork.policy.linkerd.io}}

versions:
  maxStep: 1
  datedPrefix: edge-
  numberedPrefix: stable-
  milestones:
    - {line: "2.14", from: 23.8.3}
    - {line: "2.15", from: 24.2.4}
    - {line: "2.16", from: 24.8.2}
    - {line: "2.17", from: 24.11.8}
    - {line: "2.18", from: 25.4.4}
    - {line: "2.19", from: 25.10.7}
    - {line: "2.20", from: 26.6.3}

identity:
  anchorValue: identityTrustAnchorsPEM
  issuerValue: identity.issuer.tls.crtPEM
  issuerKeyValue: identity.issuer.tls.keyPEM
  anchorName: root.linkerd.cluster.local
  issuerName: identity.linkerd.cluster.local
  anchorConfigMap: linkerd-identity-trust-roots
  anchorDataKey: ca-bundle.crt
  issuerSecret: linkerd-identity-issuer
  issuerDataKey: crt.pem
  issuerKeyDataKey: key.pem
  externalAnchor: identity.externalCA=true
  externalIssuer: identity.issuer.scheme=kubernetes.io/tls
  settingsSecret: linkerd-config-overrides
  settingsDataKey: linkerd-config-overrides
  effectiveConfigMap: linkerd-config
  effectiveDataKey: values

certificates:
  - {kind: ConfigMap, name: linkerd-identity-trust-roots}
  - {kind: Secret, name: linkerd-identity-issuer}

rotation:
  signers: linkerd-identity
  linked:
    - {kind: Link.multicluster.linkerd.io}
    - {kind: Deployment.apps, name: linkerd-gateway, labels: {linkerd.io/extension: *multicluster}}
    # On a flat network, this is all that shows that other clusters call this one.
    - {kind: ServiceAccount, name: linkerd-service-mirror-remote-access-*}
  outside:
    - {kind: ExternalWorkload.workload.linkerd.io}

prerequisites:
  - crd: httproutes.gateway.networking.k8s.io
    versions: edge-*
    serves: v1
    remedy: Install the Gateway API CRDs, 1.1 or later, or add --set crds:installGatewayAPI=true.
  - {crd: grpcroutes.gateway.networking.k8s.io, versions: edge-*, optional: true, serves: v1, remedy: Upgrade the Gateway API CRDs to 1.1 or later.}
settings:
  vital:
    - {kind: ConfigMap, name: linkerd-config, field: data.values.identityTrustDomain|data.values.clusterDomain|data.values.proxy.defaultInboundPolicy}
  proxy:
    - kind: ConfigMap
      name: linkerd-config
      field: "data.values.proxy.*|data.values.proxyInit.*|data.values.networkValidator.*|data.values.cniEnabled|data.values.clusterDomain|\
        data.values.clusterNetworks*|data.values.identityTrustDomain|data.values.disableIPv6"
  atStart:
    - {configMap: prometheus-config, workloads: prometheus}
    - {configMap: linkerd-cni-config, workloads: linkerd-cni}
  inert:
    - {kind: ConfigMap, name: linkerd-config, field: data.values.cliVersion|data.values.identity.issuer.tls.*|data.values.identityTrustAnchorsPEM}
