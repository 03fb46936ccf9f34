{{- define "labels" }}{app.kubernetes.io/part-of: istio, app.kubernetes.io/name: istio-cni, k8s-app: istio-cni-node}{{ end }}
{{- include "sample.workload" (dict "root" . "name" "istio-cni-node" "role" "istio-cni" "kind" "DaemonSet") }}
