fixed:
  - &config {what: cluster name, kind: ConfigMap, name: cilium-config, at: data.cluster-name, unset: default}
  - {<<: *config, what: cluster ID, at: data.cluster-id, unset: "0"}

notes:
  - since: "1.17"
    kind: ConfigMap
    name: cilium-config
    at: data.enable-policy-secrets-sync
    was: "!true"
    is: "true"
    unless: [tls.secretSync.enabled]
    severity: info
    says: the Secrets that policies name are copied to a namespace of Cilium's.
    advice: &keep To keep the earlier defaults, set upgradeCompatibility to the version that you first installed.
    source: &helpers the chart's templates/_helpers.tpl
  - since: "1.18"
    kind: ConfigMap
    name: cilium-config
    at: data.enable-ipv4-masquerade
    was: "true"
    is: "false"
    unless: [enableIPv4Masquerade]
    says: IPv4 masquerading is off in ENI mode, which can end the egress of pods.
    advice: Set enableIPv4Masquerade either way, or upgradeCompatibility to the version that you first installed.
    source: the chart's templates/cilium-configmap.yaml
  - since: "1.19"
    kind: ConfigMap
    name: cilium-config
    at: data.policy-default-local-cluster
    was: "!true"
    is: "true"
    unless: [clustermesh.policyDefaultLocalCluster]
    while:
      - {kind: ConfigMap, name: cilium-config, at: data.cluster-id, is: "!0"}
      - kind: CiliumNetworkPolicy.cilium.io|CiliumClusterwideNetworkPolicy.cilium.io|NetworkPolicy.networking.k8s.io
        at: spec|specs
    says: a policy selects only the pods of its own cluster unless it names another.
    advice: Set clustermesh.policyDefaultLocalCluster to false, or to true once your policies name the other clusters.
    source: &upgrade cilium/cilium, Documentation/operations/upgrade.rst
  - since: "1.19"
    kind: ConfigMap
    name: cilium-config
    at: data.enable-node-port
    is: "true"
    gone: true
    while: [{kind: ConfigMap, name: cilium-config, at: data.kube-proxy-replacement, is: "!true"}]
    says: Cilium serves node ports only where it replaces kube-proxy.
    advice: Set kubeProxyReplacement=true, or see that kube-proxy serves them.
    source: *upgrade
  - since: "1.19"
    kind: CiliumBGPPeeringPolicy.cilium.io
    says: this kind is not read, so its routes are no longer advertised.
    advice: Write it again as CiliumBGPClusterConfig, CiliumBGPPeerConfig and CiliumBGPAdvertisement.
    source: *upgrade
  - since: "1.19"
    kind: &policies CiliumNetworkPolicy.cilium.io|CiliumClusterwideNetworkPolicy.cilium.io
    at: spec.*.fromRequires|spec.*.toRequires|specs.*.fromRequires|specs.*.toRequires
    says: a policy with fromRequires or toRequires is refused.
    advice: Put those labels into its fromEndpoints or toEndpoints.
    source: *upgrade
  - since: "1.20"
    kind: *policies
    at: "spec.*.toPorts.rules.kafka|spec.*.toPorts.rules.l7|spec.*.toPorts.rules.l7proto|\
      specs.*.toPorts.rules.kafka|specs.*.toPorts.rules.l7|specs.*.toPorts.rules.l7proto"
    says: rules on Kafka and on other protocols of proxylib are gone.
    advice: Take those rules out, and limit the ports alone.
    source: &current cilium/cilium, Documentation/operations/upgrade-current.inc
  - since: "1.20"
    kind: CustomResourceDefinition.apiextensions.k8s.io
    name: gateways.gateway.networking.k8s.io
    at: annotations.gateway.networking.k8s.io/bundle-version
    not: '^v(1\.6\.[1-9]|1\.([7-9]|\d\d)|[2-9])'
    while: [{kind: ConfigMap, name: cilium-config, at: data.enable-gateway-api, is: "true"}]
    says: gateways need the Gateway API 1.6.1 or later.
    advice: Upgrade those CRDs first. If you have TLSRoutes, back them up, and take the experimental channel.
    source: *current
  - since: "1.20"
    kind: ConfigMap
    name: cilium-config
    at: data.enable-bpf-tproxy
    is: "true"
    while: [{kind: ConfigMap, name: cilium-config, at: data.datapath-mode, is: netkit*}]
    says: the agent does not start with both netkit and BPF's transparent proxy.
    advice: Set bpf.tproxy=false, or choose another bpf.datapathMode.
    source: *current
  - since: "1.20"
    kind: ConfigMap
    name: cilium-config
    at: data.envoy-xds-mode
    was: ""
    is: ads
    unless: [envoy.xdsMode]
    severity: info
    says: Envoy gets all its configuration over one stream.
    advice: *keep
    source: *helpers
  - since: "1.20"
    kernel: "5.10"
    # RHEL 8 has what it takes in its 4.18.
    except: "4.18.*.el8*"
    says: nodes need Linux 5.10 or later.
    advice: Upgrade those nodes first.
    source: cilium/cilium, Documentation/operations/system_requirements.rst

support:
  asOf: "2026-08-31"
  source: endoflife.date, and Cilium's page on Kubernetes compatibility
  lines:
    - {line: "1.16", ends: "2026-02-03"}
    - {line: "1.17", ends: "2026-07-29"}
    - {line: "1.18", endsWith: "1.21", kubernetes: ["1.30", "1.33"]}
    - {line: "1.19", endsWith: "1.22", kubernetes: ["1.32", "1.35"]}
    - {line: "1.20", endsWith: "1.23"}
