{{- define "labels" }}app.kubernetes.io/name: prometheus-adapter{{ end }}
{{- $name := print .Release.Name "-prometheus-adapter" }}
{{- include "sample.workload" (dict "root" . "name" $name "role" $name "port" 6443) }}
{{- include "sample.service" (dict "root" . "name" $name) }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{- include "sample.metadata" (dict "root" . "name" "v1beta1.custom.metrics.k8s.io" "cluster" true) }}
spec:
  group: custom.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
