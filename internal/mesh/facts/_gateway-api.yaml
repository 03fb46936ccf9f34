# Every mesh gets these. Source: the Gateway API's reference, at gateway-api.sigs.k8s.io.
references:
  - kind: &routes "HTTPRoute.gateway.networking.k8s.io|GRPCRoute.gateway.networking.k8s.io|TLSRoute.gateway.networking.k8s.io|\
      TCPRoute.gateway.networking.k8s.io|HTTPRoute.policy.linkerd.io"
    at: spec.parentRefs
    to: object
    of: [Gateway.gateway.networking.k8s.io]
  - kind: *routes
    at: spec.rules.backendRefs|spec.rules.filters.requestMirror.backendRef
    # Istio's Hostname is no object.
    where: {kind: "!Hostname", weight: "!0"}
    to: object
    of: [Service]
    remote: true
  - {kind: Gateway.gateway.networking.k8s.io, at: spec.listeners.tls.certificateRefs, to: object, of: [Secret]}
  - kind: Gateway.gateway.networking.k8s.io
    at: spec.gatewayClassName
    to: object
    of: [GatewayClass.gateway.networking.k8s.io]
    # istiod knows its own classes without an object.
    also: istio|istio-*
  - kind: "HTTPRoute.gateway.networking.k8s.io|GRPCRoute.gateway.networking.k8s.io|TLSRoute.gateway.networking.k8s.io|\
      TCPRoute.gateway.networking.k8s.io"
    at: spec.rules.backendRefs|spec.rules.filters.requestMirror.backendRef
    to: grant
    of: [Service]
  - {kind: Gateway.gateway.networking.k8s.io, at: spec.listeners.tls.certificateRefs, to: grant, of: [Secret]}
consulted:
  - {kind: ReferenceGrant.gateway.networking.k8s.io, at: spec}
