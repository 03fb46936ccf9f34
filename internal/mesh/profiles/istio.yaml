apiVersion: meshctl/v1
kind: Profile
name: istio
title: Istio
source: github.com/istio/istio
repositories:
  - url: https://blob.istio.io/istio-release/charts
retiredRegistries:
  - {registry: registry.istio.io/release, replacement: docker.io/istio, value: global.hub}
addOns:
  - title: The Istio add-on of Azure Kubernetes Service
    release: azure-service-mesh-*
    namespace: aks-istio-*
    remedy: Change or remove it with "az aks mesh".

components:
  - name: base
    role: crds
    chart: base
    genericChart: true
    release: istio-base
    homeValue: global.istioNamespace
    namespace: istio-system
    markers:
      - {kind: CustomResourceDefinition.apiextensions.k8s.io, name: "*.istio.io"}
      - {name: istiod-default-validator|istio-reader-service-account, labels: {app: istiod|istio-reader}}
  - name: istiod
    role: control-plane
    chart: istiod
    homeValue: global.istioNamespace
    namespace: istio-system
    needs: [base]
    program: {workload: istiod|istiod-*, container: discovery}
    anchors:
      - {kind: Deployment.apps, name: istiod|istiod-*, labels: {app: istiod}}
    markers:
      - labels: {app.kubernetes.io/part-of: istio}
      - labels: {operator.istio.io/component: "*"}
      - {name: istio*, labels: {app: istiod|istio-reader|sidecar-injector}}
      - labels: {istio.io/tag: "*", istio.io/rev: "*"}
  - name: cni
    role: cni
    chart: cni
    genericChart: true
    release: istio-cni
    namespace: istio-system
    needs: [base]
    optional: true
    set: ["istiod:pilot.cni.enabled=true"]
    program: {workload: istio-cni-node, container: install-cni}
    anchors:
      - {kind: DaemonSet.apps, name: istio-cni-node, labels: {k8s-app: istio-cni-node}}
    markers:
      - labels: {app.kubernetes.io/name: istio-cni}
      - labels: {operator.istio.io/component: Cni}
  - name: ztunnel
    role: node-proxy
    chart: ztunnel
    homeValue: istioNamespace
    namespace: istio-system
    needs: [istiod, cni]
    optional: true
    with: [cni]
    set: ["istiod:profile=ambient", "cni:profile=ambient"]
    program: {workload: ztunnel|ztunnel-*, container: istio-proxy}
    anchors:
      - {kind: DaemonSet.apps, name: ztunnel|ztunnel-*, labels: {app.kubernetes.io/name: ztunnel}}
    markers:
      - labels: {app.kubernetes.io/name: ztunnel}
  - name: gateway
    role: gateway
    chart: gateway
    genericChart: true
    release: istio-ingress
    namespace: istio-ingress
    needs: [istiod]
    optional: true
    anchors:
      - {kind: Deployment.apps|DaemonSet.apps, labels: {app.kubernetes.io/part-of: istio, istio: "!pilot", helm.sh/chart: gateway-*}}
      - {kind: Deployment.apps, labels: {operator.istio.io/component: IngressGateways|EgressGateways}}
    markers:
      - labels: {app.kubernetes.io/part-of: istio, helm.sh/chart: gateway-*}
      - labels: {operator.istio.io/component: IngressGateways|EgressGateways}

crdGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io, install.istio.io]

names:
  - kind: "*.admissionregistration.k8s.io"
    name: istio-sidecar-injector*|istio-validator-*|istiod-default-validator|istio-revision-tag-*
  - kind: ClusterRole.rbac.authorization.k8s.io|ClusterRoleBinding.rbac.authorization.k8s.io
    name: istiod-*|istio-reader-*|istio-cni|istio-cni-*|ztunnel
  - {kind: ConfigMap|ServiceAccount|ResourceQuota, name: istio-cni|istio-cni-*|ztunnel|ztunnel-*, namespace: kube-system}

userSupplied:
  - {kind: Secret, name: cacerts}

runtime:
  home:
    - {kind: Secret, name: istio-ca-secret}
    - {kind: Secret, name: cacerts, labels: {meshctl.io/made-by: rotate}}
    - kind: ConfigMap|Lease.coordination.k8s.io
      name: "istio-leader|istio-namespace-controller-election|istio-ip-autoallocate|istio-gateway-status-leader|istio-gateway-status-leader-*|\
        istio-analyze-leader|istio-node-untaint|istio-serviceexport-controller-election|istio-gateway-deployment|istio-gateway-deployment-*|\
        istio-status-leader|istio-gateway-leader|istio-gateway-deployment-leader|istio-clustertrustbundle-controller-election"
  anywhere:
    - {kind: ConfigMap, name: istio-ca-root-cert|istio-ca-crl}
    - kind: GatewayClass.gateway.networking.k8s.io
      fields: {spec.controllerName: istio.io/*}
      name: istio|istio-remote|istio-waypoint|istio-east-west|istio-agentgateway|istio-agentgateway-waypoint
related:
  - {kind: GatewayClass.gateway.networking.k8s.io, fields: {spec.controllerName: istio.io/*}}
nodeTaints: [cni.istio.io/not-ready]

injection:
  proxies: [istio-proxy]
  initContainers: [istio-init, istio-validation]
  webhooks: "*sidecar-injector.istio.io"
  configMap: istio-sidecar-injector
  skipHostNetwork: true
  rules:
    - namespace: {name: kube-system|kube-public|kube-node-lease|local-path-storage}
    - pod: {labels: {sidecar.istio.io/inject: "false"}}
    - namespace: {labels: {istio-injection: "!enabled"}}
    - {pod: {labels: {sidecar.istio.io/inject: "true"}}, inject: true}
    # The label outranks the annotation even with a value that means nothing, and then the other marks decide.
    - {pod: &unclear {labels: {sidecar.istio.io/inject: "*"}}, namespace: {labels: {istio-injection: enabled}}, inject: true}
    - {pod: *unclear, namespace: {labels: {istio.io/rev: "*"}}, inject: true}
    - {pod: {labels: {sidecar.istio.io/inject: "*", istio.io/rev: "*"}}, inject: true}
    - pod: *unclear
    - pod: {annotations: {sidecar.istio.io/inject: "false"}}
    - {namespace: {labels: {istio-injection: enabled}}, inject: true}
    - {namespace: {labels: {istio.io/rev: "*"}}, inject: true}
    - {pod: {labels: {istio.io/rev: "*"}}, inject: true}
  optIn:
    labels: {istio-injection: enabled, istio.io/rev: "*", sidecar.istio.io/inject: "true"}
    annotations: {sidecar.istio.io/inject: "true"}
  probe:
    labels: {sidecar.istio.io/inject: "true"}
  pinAnnotation: sidecar.istio.io/proxyImage
  images:
    - configMap: istio-sidecar-injector*
      dataKey: values
      image: '{{with .global}}{{if contains "/" .proxy.image}}{{.proxy.image}}{{else}}{{.hub}}/{{.proxy.image}}:{{.tag}}{{with .variant}}-{{.}}{{end}}{{end}}{{end}}'
    - configMap: istio-sidecar-injector*
      dataKey: values
      image: '{{if contains "/" .global.proxy_init.image}}{{.global.proxy_init.image}}{{end}}'
  ambient:
    rules:
      - namespace: {name: kube-system}
      - pod: {labels: {istio.io/dataplane-mode: none}}
      - {pod: {labels: {istio.io/dataplane-mode: ambient}}, inject: true}
      - {namespace: {labels: {istio.io/dataplane-mode: ambient}}, inject: true}
    optIn:
      labels: {istio.io/dataplane-mode: ambient, istio.io/use-waypoint: "*"}
    enrolled: {annotations: {ambient.istio.io/redirection: enabled}}
    sidecarVariable: ISTIO_META_ENABLE_HBONE
    policies:
      # These belong to a waypoint or a gateway already.
      - match: {kind: "*.istio.io", fields: {spec: '*"targetRef*'}}
      - match: {kind: VirtualService.networking.istio.io, fields: {spec.gateways: '!*"mesh"*|[]'}}
      - match: {kind: &authorization AuthorizationPolicy.security.istio.io, fields: {spec.action: CUSTOM|AUDIT}}
        effect: would be dropped, since ztunnel has no such action. It needs a waypoint
      - match:
          kind: *authorization
          fields:
            spec.action: DENY
            spec.rules: &http '*"hosts"*|*"notHosts"*|*"methods"*|*"notMethods"*|*"paths"*|*"notPaths"*|*equestPrincipals"*|*"request.*'
        effect: would widen, since ztunnel leaves out its HTTP conditions and denies all the rest. It needs a waypoint
      - match: {kind: *authorization, fields: {spec.rules: *http}}
        effect: would refuse the calls that its HTTP rules allow, since those never match on ztunnel. It needs a waypoint
      # ztunnel knows five keys of conditions (pilot/pkg/serviceregistry/ambient/authorization.go).
      - match:
          kind: *authorization
          fields:
            spec.action: DENY
            spec.rules: &unknown '*emoteIpBlocks"*|*"connection.sni"*|*"remote.ip"*|*"experimental.*'
        effect: would widen, since ztunnel cannot judge its remoteIpBlocks or conditions, and denies all the rest. It needs a waypoint
      - match: {kind: *authorization, fields: {spec.rules: *unknown}}
        effect: would refuse the calls that it allows by remoteIpBlocks or conditions, since those never match on ztunnel. It needs a waypoint
      - match: {kind: PeerAuthentication.security.istio.io, fields: {spec: '*"DISABLE"*'}}
        effect: would be dropped, since ztunnel cannot turn mutual TLS off
      - match: {kind: EnvoyFilter.networking.istio.io|Sidecar.networking.istio.io}
        effect: would be dropped for pods without a sidecar
      - match: {kind: HTTPRoute.gateway.networking.k8s.io|GRPCRoute.gateway.networking.k8s.io, fields: {spec.parentRefs: '*"Service"*'}}
        effect: &waypoint needs a waypoint, since ztunnel does not read HTTP
      - match: {kind: VirtualService.networking.istio.io|DestinationRule.networking.istio.io|RequestAuthentication.security.istio.io|WasmPlugin.extensions.istio.io|TrafficExtension.extensions.istio.io|Telemetry.telemetry.istio.io}
        effect: *waypoint

strictPolicies:
  - {kind: PeerAuthentication.security.istio.io, fields: {spec: '*"STRICT"*'}}
  - kind: AuthorizationPolicy.security.istio.io
    fields:
      spec: "{}|*\"principals\"*|*\"notPrincipals\"*|*amespaces\"*|*erviceAccounts\"*|*rustDomains\"*|\
        *\"source.principal\"*|*\"source.namespace\"*|*\"source.serviceAccount\"*"
  # Unlike automatic mTLS, this has no fallback to plaintext.
  - {kind: DestinationRule.networking.istio.io, fields: {spec: '*"ISTIO_MUTUAL"*'}}
policies:
  - {purpose: authorization, match: {kind: AuthorizationPolicy.security.istio.io}}
  - {purpose: mutual TLS, match: {kind: PeerAuthentication.security.istio.io}}
  - {purpose: tokens, match: {kind: RequestAuthentication.security.istio.io}}
  - {purpose: routing, match: {kind: VirtualService.networking.istio.io}}
  - {purpose: routing, match: {kind: HTTPRoute.gateway.networking.k8s.io|GRPCRoute.gateway.networking.k8s.io, fields: {spec.parentRefs: '*"Service"*'}}}
  - {purpose: resilience, match: {kind: DestinationRule.networking.istio.io}}
  - {purpose: egress, match: {kind: ServiceEntry.networking.istio.io|Sidecar.networking.istio.io}}
  - {purpose: telemetry, match: {kind: Telemetry.telemetry.istio.io}}
  - {purpose: proxy settings, match: {kind: EnvoyFilter.networking.istio.io|WasmPlugin.extensions.istio.io|TrafficExtension.extensions.istio.io|ProxyConfig.networking.istio.io}}

revisions:
  label: istio.io/rev
  tagLabel: istio.io/tag
  default: default
  value: revision
  tagsValue: revisionTags
  defaultValue: base:defaultRevision
  podAnnotations: [sidecar.istio.io/status, istio.io/rev]
  gateways:
    - {kind: Gateway.gateway.networking.k8s.io, fields: {spec.gatewayClassName: istio|istio-*}}
  # istio/istio#59959
  dropsRoutes: ">=1.24.3 <1.29.5 || >=1.30.0 <1.30.2"

versions:
  maxStep: 1
  maxRevisionStep: 2

certificates:
  - {kind: Secret, name: istio-ca-secret|cacerts}
issuers:
  - {secret: cacerts, certificate: ca-cert.pem|tls.crt, key: ca-key.pem|tls.key, chain: cert-chain.pem, anchors: root-cert.pem|ca.crt, revocations: ca-crl.pem}
  - {secret: istio-ca-secret, certificate: ca-cert.pem, key: ca-key.pem, anchors: root-cert.pem}
rotation:
  signers: istiod|istiod-*
  delegating:
    - kind: Deployment.apps
      name: istiod|istiod-*
      fields: {spec.template.spec.containers: '*"name":"ENABLE_CA_SERVER","value":"false"*'}
  issuerYears: 5
  published: istio-ca-root-cert
  republished:
    - {kind: ConfigMap, labels: {istio.io/config: "true"}}
    - {kind: ClusterTrustBundle.certificates.k8s.io, name: "istio.io:istiod-ca:*"}
  linked:
    - {kind: Secret, labels: {istio/multiCluster: "true"}}
  outside:
    - {kind: WorkloadEntry.networking.istio.io, fields: {spec.serviceAccount: "!"}}
  # istio/ztunnel#1510
  singleAnchor: "<1.24.6 || >=1.25.0 <1.25.3"
  extraAnchors: {value: meshConfig.caCertificates, configMap: istio, dataKey: mesh, path: caCertificates}
  folderVariable: ROOT_CA_DIR
  switches:
    - {value: pilot.env.ISTIO_MULTIROOT_MESH, variable: ISTIO_MULTIROOT_MESH}
    - value: meshConfig.defaultConfig.proxyMetadata.PROXY_CONFIG_XDS_AGENT
      configMap: istio
      dataKey: mesh
      path: defaultConfig.proxyMetadata.PROXY_CONFIG_XDS_AGENT
settings:
  recorded:
    - {configMap: values, dataKey: original-values}
    - {configMap: istio, dataKey: mesh, under: meshConfig}
  vital:
    - {kind: ConfigMap, name: istio|istio-*, field: "data.mesh.trustDomain*|data.mesh.rootNamespace|data.mesh.outboundTrafficPolicy.*"}
  proxy:
    - {kind: ConfigMap, name: istio|istio-*, field: data.mesh.defaultConfig.*|data.mesh.trustDomain}
    - kind: ConfigMap
      name: istio-sidecar-injector*
      field: "data.config.templates.*|data.config.defaultTemplates*|data.config.injectedAnnotations.*|data.values.global.proxy*|data.values.global.hub|\
        data.values.global.variant|data.values.global.imagePull*|data.values.global.network|data.values.global.meshID|\
        data.values.global.multiCluster.*|data.values.global.caAddress|data.values.global.logAsJson|data.values.global.nativeNftables|data.values.pilot.cni.*"
  needed:
    - {by: ztunnel, kind: Deployment.apps, name: istiod|istiod-*, field: "*.env[PILOT_ENABLE_AMBIENT].value"}
    - {by: ztunnel, kind: ConfigMap, name: istio-cni-config, field: data.AMBIENT_ENABLED}
  inert:
    - {kind: ConfigMap, name: values|values-*, field: data.*}
    - {field: "*.labels.install.operator.istio.io/*|*.labels.operator.istio.io/*"}
prerequisites:
  - {crd: grpcroutes.gateway.networking.k8s.io, optional: true, minBundle: 1.1.0, versions: "!1.1*|1.20.*|1.21.*", remedy: &upgradeGatewayAPI Upgrade the Gateway API CRDs first.}
  - {crd: backendtlspolicies.gateway.networking.k8s.io, optional: true, minBundle: 1.4.0, versions: "1.28.*|1.29.*|1.3*", remedy: *upgradeGatewayAPI}
  - {crd: tlsroutes.gateway.networking.k8s.io, optional: true, minBundle: 1.5.0, versions: "1.3*", remedy: *upgradeGatewayAPI}
