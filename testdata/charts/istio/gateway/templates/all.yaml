{{- define "labels" }}{app.kubernetes.io/part-of: istio, istio: ingress, helm.sh/chart: gateway-{{ .Chart.Version }}}{{ end }}
{{- include "sample.workload" (dict "root" . "name" .Release.Name "role" .Release.Name "container" "istio-proxy" "podLabels" (dict "sidecar.istio.io/inject" "true")) }}
{{- include "sample.service" (dict "root" . "name" .Release.Name "type" "LoadBalancer") }}
