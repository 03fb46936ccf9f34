apiVersion: meshctl/v1
kind: Profile
name: widgets
title: Widget Mesh

components:
  - name: control-plane
    role: control-plane
    chart: widget-operator
    namespace: widget-system
    # These two find an install that has no Helm record.
    anchors:
      - {kind: Deployment.apps, name: widget-operator, labels: {widgets.example.com/part: operator}}
    markers:
      - labels: {widgets.example.com/part: "*"}

crdGroups: [example.com]

runtime:
  home:
    - {kind: Lease.coordination.k8s.io, name: widget-leader}
  anywhere:
    - {kind: ConfigMap, name: widget-ca}

injection:
  proxies: [widget-proxy]
  optIn:
    labels: {widgets.example.com/inject: "true"}
  rules:
    - {namespace: {labels: {widgets.example.com/inject: "true"}}, inject: true}
