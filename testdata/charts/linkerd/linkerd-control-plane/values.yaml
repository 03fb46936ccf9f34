clusterDomain: cluster.local
cniEnabled: false
controllerImageVersion: ""
controllerLogLevel: info
controllerReplicas: 1
podAnnotations: {}
webhookFailurePolicy: Ignore
proxy:
  logLevel: warn
  defaultInboundPolicy: all-unauthenticated
identityTrustAnchorsPEM: ""
identity:
  externalCA: false
  issuer:
    scheme: linkerd.io/tls
    tls: {crtPEM: "", keyPEM: ""}
