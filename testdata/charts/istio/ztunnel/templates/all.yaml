{{- define "labels" }}{app.kubernetes.io/part-of: istio, app.kubernetes.io/name: ztunnel}{{ end }}
{{- include "sample.workload" (dict "root" . "name" "ztunnel" "role" "ztunnel" "kind" "DaemonSet" "container" "istio-proxy") }}
