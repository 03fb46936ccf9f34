fixed:
  - {what: datacenter, kind: ConfigMap, name: "*-server-config", labels: {app: consul}, at: data.server.json.datacenter}

# For 1.21 the vendor notes only a change of licence, which the profile's crossings have, and for 1.22 nothing.
notes:
  - since: "1.20.1"
    kind: ServiceIntentions.consul.hashicorp.com
    at: "spec.sources.permissions.http.pathExact|spec.sources.permissions.http.pathPrefix|\
      spec.sources.permissions.http.pathRegex"
    is: "*/./*|*/../*"
    says: proxies take the dot segments out of a request's path before they match intentions, as under 1.19.3.
    advice: Write the path without them.
    source: &specific Consul's manual, "Upgrading Specific Versions"
  - since: "2.0"
    kind: TCPRoute.gateway.networking.k8s.io
    while:
      - {kind: Gateway.gateway.networking.k8s.io, at: spec.gatewayClassName, is: consul}
      - kind: Deployment.apps
        labels: {app: consul, component: connect-injector}
        at: spec.template.spec.containers.command
        is: "*inject-connect*"
        where: {"": "!*-tcp-route=true*"}
    says: TCPRoutes are read only if the values ask for it, which on OpenShift they do not by default.
    advice: Set global.openshift.crds.enableTcpRoute or global.crds.enableTcpRoute. From OpenShift 4.19 on, move the
      routes to the group consul.hashicorp.com.
    source: Consul's manual, "Resource upgrade", and the chart's templates/connect-inject-deployment.yaml
  - since: "2.0"
    kind: StatefulSet.apps
    labels: {app: consul, component: server}
    at: "spec.template.spec.containers.env[HCP_RESOURCE_ID]"
    gone: true
    severity: warning
    says: the chart no longer links a cluster to HCP.
    advice: Take global.cloud out of the values, and move what relies on that link.
    source: the chart's values.yaml
  - since: "2.0"
    kind: TerminatingGateway.consul.hashicorp.com
    at: spec.services.caFile
    severity: info
    says: a terminating gateway gets the certificates for its upstreams by SDS.
    advice: Try a call through the gateway after the upgrade.
    source: *specific

encrypts: true
hidden: Intentions and other entries that were written to Consul's servers, and not as objects
annotations:
  - {key: consul.hashicorp.com/transparent-proxy-exclude-outbound-ports, purpose: outbound ports that bypass the proxy, traffic: true}
  - {key: consul.hashicorp.com/transparent-proxy-exclude-inbound-ports, purpose: inbound ports that bypass the proxy, traffic: true}
  - {key: consul.hashicorp.com/transparent-proxy-exclude-outbound-cidrs, purpose: addresses that bypass the proxy, traffic: true}
  - {key: consul.hashicorp.com/connect-service-upstreams, purpose: upstreams on local ports, traffic: true}
  - {key: consul.hashicorp.com/connect-inject|consul.hashicorp.com/connect-inject-status}
  - {key: consul.hashicorp.com/sidecar-proxy-cpu-request, purpose: the proxy's CPU request}
  - {key: consul.hashicorp.com/sidecar-proxy-cpu-limit, purpose: the proxy's CPU limit}
  - {key: consul.hashicorp.com/sidecar-proxy-memory-request, purpose: the proxy's memory request}
  - {key: consul.hashicorp.com/sidecar-proxy-memory-limit, purpose: the proxy's memory limit}
  - {key: consul.hashicorp.com/*, purpose: a setting of the proxy}
joining:
  # hashicorp/consul-k8s, control-plane/subcommand/connect-init/command.go
  oneService:
    chosen: consul.hashicorp.com/kubernetes-service
    ignored: consul.hashicorp.com/service-ignore
    renamed: consul.hashicorp.com/connect-service
    accounts:
      kind: Deployment.apps
      labels: {app: consul, component: connect-injector}
      at: spec.template.spec.containers.command
      is: "*-acl-auth-method=*"

support:
  asOf: "2026-08-31"
  source: endoflife.date, and Consul's page on Kubernetes compatibility; Consul Enterprise differs
  lines:
    - {line: "1.19", ends: "2025-10-27"}
    - {line: "1.20", ends: "2026-05-24"}
    - {line: "1.21", endsWith: "2.1", kubernetes: ["1.30", "1.34"]}
    - {line: "1.22", endsWith: "2.2", kubernetes: ["1.30", "1.34"]}
    - {line: "2.0", endsWith: "2.3"}
