apiVersion: meshctl/v1
kind: Installation
mesh: istio
version: 1.30.3
charts: ./charts
registry: mirror.example.com/k8s
components:
  istiod:
    values:
      meshConfig:
        trustDomain: corp.example
    patches:
      - target: {kind: Deployment, name: istiod}
        options: {allowNameChange: true}
        patch: |
          - {op: add, path: /spec/minReadySeconds, value: 10}
  ingress: {component: gateway, namespace: ingress, release: public, chartVersion: 1.29.6}
