# The changelog of hashicorp/consul-k8s names no change from 1.19 to 2.0 that a stored resource would show.
fixed:
  - {what: datacenter, kind: ConfigMap, name: "*-server-config", labels: {app: consul}, at: data.server.json.datacenter}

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
