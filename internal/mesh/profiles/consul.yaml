apiVersion: meshctl/v1
kind: Profile
name: consul
title: Consul
source: github.com/hashicorp/consul
implied: last
repositories:
  - url: https://helm.releases.hashicorp.com

components:
  - name: control-plane
    role: control-plane
    chart: consul
    genericChart: true
    namespace: consul
    program: {workload: "*-server", container: consul}
    anchors:
      - {kind: StatefulSet.apps|Deployment.apps, labels: {app: consul, chart: consul-helm, component: server|connect-injector}}
    markers:
      - labels: {app: consul, chart: consul-helm}

crdGroups: [consul.hashicorp.com, auth.consul.hashicorp.com]
ownershipMarks:
  labels: {app: consul, chart: consul-helm, heritage: Helm, release: "*", component: crd, name: consul-*}

names:
  - {kind: "*.admissionregistration.k8s.io", name: "*-connect-injector"}
  - kind: ClusterRole.rbac.authorization.k8s.io|ClusterRoleBinding.rbac.authorization.k8s.io
    name: "*-connect-injector|*-webhook-cert-manager|*-gateway-cleanup*|*-gateway-resources*|*-auth-method|*-authdelegator"

runtime:
  home:
    # A Secret of the same name without the label is one that you gave it.
    - &secrets {kind: Secret, labels: {managed-by: consul-k8s}}
    - &claims {kind: PersistentVolumeClaim, labels: {app: consul, chart: consul-helm, component: server}}
    - {kind: Lease.coordination.k8s.io, name: consul-controller-lock}
  anywhere:
    - {kind: GatewayClass.gateway.networking.k8s.io, name: consul, fields: {spec.controllerName: consul.hashicorp.com/*}}
    - {kind: GatewayClassConfig.consul.hashicorp.com, name: consul-api-gateway}
related:
  - {kind: GatewayClass.gateway.networking.k8s.io, fields: {spec.controllerName: consul.hashicorp.com/*}}
stateful: [*claims, *secrets]

hooks:
  - {hook: "*-tls-init-cleanup", destroys: [{kind: Secret, name: "*-ca-cert|*-ca-key", labels: {managed-by: consul-k8s}}]}
finalizers:
  - {name: gateway-*finalizer.consul.hashicorp.com, release: true}
  - {name: finalizers.consul.hashicorp.com, effect: Deleting such an object deletes its entry in Consul's servers.}
  - {name: registration.finalizers.consul.hashicorp.com, effect: Deleting such an object deregisters its service from Consul's catalog.}

injection:
  proxies: [consul-dataplane, consul-dataplane-*]
  initContainers: [consul-connect-inject-init]
  webhooks: "*-connect-injector.consul.hashicorp.com"
  ownVersions: true
  command: {kind: Deployment.apps, labels: {app: consul, chart: consul-helm, component: connect-injector}}
  rules:
    - namespace: {name: kube-system|kube-public}
    - pod: {labels: {app: consul}}
    - {pod: {annotations: {consul.hashicorp.com/connect-inject: &true true|True|TRUE|t|T|1}}, inject: true}
    - pod: {annotations: {consul.hashicorp.com/connect-inject: "*"}}
  optIn:
    annotations: {consul.hashicorp.com/connect-inject: *true}
  probe:
    annotations: {consul.hashicorp.com/connect-inject: "true"}

refusesPlaintext: true
policies:
  - {purpose: authorization, match: {kind: ServiceIntentions.consul.hashicorp.com|TrafficPermissions.auth.consul.hashicorp.com}}
  - {purpose: routing, match: {kind: ServiceRouter.consul.hashicorp.com|ServiceSplitter.consul.hashicorp.com}}
  - {purpose: resilience, match: {kind: ServiceResolver.consul.hashicorp.com|ServiceDefaults.consul.hashicorp.com}}
  - {purpose: egress, match: {kind: TerminatingGateway.consul.hashicorp.com}}
  - {purpose: tokens, match: {kind: JWTProvider.consul.hashicorp.com}}
  - {purpose: proxy settings, match: {kind: ProxyDefaults.consul.hashicorp.com}}

versions:
  maxStep: 2
  crossings:
    # Consul Enterprise needs 1.21.7 and a new licence first. No chart tells the edition, or names more than 1.21.5.
    - {from: "1.21", to: "2.0", steps: "https://developer.hashicorp.com/consul/docs/upgrade/instructions/upgrade-to-2-0-x"}
    - {from: "1.22", to: "2.0", routine: true, steps: "https://developer.hashicorp.com/consul/docs/upgrade/instructions"}

prerequisites:
  - {crd: gateways.gateway.networking.k8s.io, versions: "!1.*", optional: true, serves: v1, remedy: &upgradeGatewayAPI Upgrade the Gateway API CRDs to 1.0 or later.}
  - {crd: gatewayclasses.gateway.networking.k8s.io, versions: "!1.*", optional: true, serves: v1, remedy: *upgradeGatewayAPI}
  - {crd: httproutes.gateway.networking.k8s.io, versions: "!1.*", optional: true, serves: v1, remedy: *upgradeGatewayAPI}

certificates:
  - {kind: Secret, name: "*-ca-cert|*-server-cert", labels: {managed-by: consul-k8s}}
settings:
  vital:
    - {kind: ConfigMap, name: "*-server-config", field: "data.server.json.datacenter|data.server.json.domain"}
  atStart:
    - {configMap: "*-connect-inject-config", workloads: "*-connect-injector"}
