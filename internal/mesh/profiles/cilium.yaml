apiVersion: meshctl/v1
kind: Profile
name: cilium
title: Cilium
# Clouds run their own, and it often lies beneath another mesh.
implied: never
repositories:
  - url: https://helm.cilium.io
addOns:
  - {title: RKE2, release: rke2-cilium, remedy: Change it through RKE2's HelmChartConfig.}
  - title: The cloud's network add-on
    label: addonmanager.kubernetes.io/mode=*|kubernetes.azure.com/managedby=*
    remedy: Change it through the cloud's own settings.

components:
  # The pre-flight check is a second release of this chart, and no control plane.
  - name: control-plane
    role: control-plane
    chart: cilium
    genericChart: true
    namespace: kube-system
    program: {workload: cilium, container: cilium-agent}
    anchors:
      - {kind: DaemonSet.apps, labels: {k8s-app: cilium}}
      - {kind: Deployment.apps, name: cilium-operator, labels: {io.cilium/app: operator}}
    markers:
      - labels: {app.kubernetes.io/part-of: cilium}
      - {kind: Secret, labels: {cilium.io/helm-template-non-idempotent: "true"}}
      - {kind: ServiceAccount, name: cilium|cilium-envoy|cilium-operator|hubble-relay|hubble-ui}
      - {kind: ConfigMap, name: cilium-config|cilium-envoy-config|hubble-relay-config|hubble-ui-nginx}
      - {kind: Secret, name: cilium-ca|hubble-server-certs|hubble-relay-client-certs}

crdGroups: [cilium.io]
# The rest of the group is Tetragon's.
ownCRDs: cilium*
sharedCRDGroups: [multicluster.x-k8s.io]

names:
  - {name: cilium|cilium-envoy*|cilium-operator*|cilium-config*|cilium-ca|cilium-agent|cilium-*-secrets|cilium-ingress|hubble-*, namespace: "|kube-system|cilium-secrets"}
  - {kind: Namespace, name: cilium-secrets}
userSupplied:
  - {kind: Secret, name: cilium-ipsec-keys|cilium-ztunnel-secrets}

runtime:
  home:
    - {kind: Lease.coordination.k8s.io, name: cilium-operator-resource-lock|cilium-l2announce-*}
  anywhere:
    - kind: CiliumNode.cilium.io|CiliumIdentity.cilium.io|CiliumEndpoint.cilium.io|CiliumEndpointSlice.cilium.io|CiliumBGPNodeConfig.cilium.io
nodeTaints: [node.cilium.io/agent-not-ready]

network:
  chained:
    - {kind: ConfigMap, name: cilium-config, fields: {data.cni-chaining-mode: aws-cni|flannel|generic-veth}}
  remains: >-
    Each node keeps Cilium's file in /etc/cni/net.d, its BPF programs and its interfaces. While that file is there, new pods
    cannot start on the node, and running pods need a restart under the next network plugin.
  remedy: >-
    On each node, run "cilium-dbg post-uninstall-cleanup", and rename any *.cilium_bak in /etc/cni/net.d back.

versions:
  maxStep: 1

certificates:
  - {kind: Secret, name: cilium-ca}
settings:
  vital:
    - kind: ConfigMap
      name: cilium-config
      field: data.ipam|data.cluster-pool-ipv*|data.cluster-name|data.cluster-id|data.routing-mode|data.tunnel-protocol|data.cni-chaining-mode
  atStart:
    - {configMap: cilium-config, workloads: cilium|cilium-operator}
    - {configMap: cilium-envoy-config, workloads: cilium-envoy}
    - {configMap: hubble-relay-config, workloads: hubble-relay}
    - {configMap: hubble-ui-nginx, workloads: hubble-ui}
    - {configMap: standalone-dns-proxy-config, workloads: standalone-dns-proxy}
