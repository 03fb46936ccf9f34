apiVersion: meshctl/v1
kind: Installation
mesh: istio
version: 1.29.6
charts: /tmp/e2e2913951800/charts/istio-1.29.6
registry: mirror.example.com/k8s
components:
  base: {}
  istiod:
    patches:
    - patch: |
        - {op: add, path: /spec/minReadySeconds, value: 1}
      target:
        kind: Deployment
        name: istiod
    values:
      meshConfig:
        trustDomain: corp.example
  gateway:
    namespace: ingress
    release: ingress
