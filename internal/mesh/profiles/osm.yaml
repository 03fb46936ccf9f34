apiVersion: meshctl/v1
kind: Profile
name: osm
title: Open Service Mesh
implied: last
endOfLife: Open Service Mesh has reached its end of life. Its project is archived, and it gets no security fixes.
addOns:
  - title: The OSM add-on of Azure Kubernetes Service
    label: addonmanager.kubernetes.io/mode=*|kubernetes.azure.com/managedby=*
    remedy: Remove it with "az aks disable-addons".

components:
  - name: control-plane
    role: control-plane
    chart: osm
    genericChart: true
    namespace: osm-system
    anchors:
      - {kind: Deployment.apps, name: osm-controller|osm-injector|osm-bootstrap, labels: &osm {app.kubernetes.io/name: openservicemesh.io}}
    markers:
      - labels: *osm
      - {kind: ConfigMap, name: preset-mesh-config|preset-mesh-root-cert}

crdGroups: [config.openservicemesh.io, policy.openservicemesh.io]
sharedCRDGroups: [access.smi-spec.io, specs.smi-spec.io, split.smi-spec.io]

names:
  - {kind: "*.admissionregistration.k8s.io", name: osm-webhook-*|osm-validator-mesh-*}

runtime:
  home:
    - {kind: Secret, name: osm-ca-bundle}
    - {kind: MeshConfig.config.openservicemesh.io, name: osm-mesh-config}
    - {kind: MeshRootCertificate.config.openservicemesh.io, name: osm-mesh-root-certificate}
  anywhere:
    - {kind: Secret, name: envoy-bootstrap-config-*, labels: *osm}
related:
  - {kind: CustomResourceDefinition.apiextensions.k8s.io, name: "*.smi-spec.io", labels: *osm}

hooks:
  # It deletes no CRD, but overwrites each with its own copy.
  - hook: "*-cleanup"
    destroys: [{kind: CustomResourceDefinition.apiextensions.k8s.io, name: "*.smi-spec.io|*.openservicemesh.io"}]

injection:
  proxies: [envoy]
  proxyLabel: osm-proxy-uuid
  initContainers: [osm-init]
  webhooks: osm-inject.k8s.io
  ownVersions: true
  skipHostNetwork: true
  rules:
    - namespace: {name: kube-system|kube-public}
    - namespace: {labels: {openservicemesh.io/ignore: "*"}}
    - namespace: {labels: {control-plane: "*"}}
    - pod: {annotations: {openservicemesh.io/sidecar-injection: disabled|no|false}}
    - {pod: {annotations: &enabled {openservicemesh.io/sidecar-injection: enabled|yes|true}}, namespace: {labels: &monitored {openservicemesh.io/monitored-by: "*"}}, inject: true}
    - {namespace: {labels: *monitored, annotations: *enabled}, inject: true}
  optIn: {labels: *monitored, annotations: *enabled}
  probe:
    annotations: {openservicemesh.io/sidecar-injection: enabled}

refusesPlaintext: true
policies:
  - {purpose: authorization, match: {kind: TrafficTarget.access.smi-spec.io|IngressBackend.policy.openservicemesh.io}}
  - {purpose: routing, match: {kind: TrafficSplit.split.smi-spec.io|HTTPRouteGroup.specs.smi-spec.io|TCPRoute.specs.smi-spec.io}}
  - {purpose: resilience, match: {kind: Retry.policy.openservicemesh.io|UpstreamTrafficSetting.policy.openservicemesh.io}}
  - {purpose: egress, match: {kind: Egress.policy.openservicemesh.io}}

certificates:
  - {kind: Secret, name: osm-ca-bundle}
