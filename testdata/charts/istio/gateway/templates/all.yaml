{{- define "labels" }}{app.kubernetes.io/part-of: istio, istio: ingress, helm.sh/chart: gateway-{{ .Chart.Version }}}{{ end }}
{{- $injection := dict "sidecar.istio.io/inject" "true" }}
{{- with .Values.revision }}{{ $_ := set $injection "istio.io/rev" . }}{{ end }}
{{- include "sample.workload" (dict "root" . "name" .Release.Name "role" .Release.Name "container" "istio-proxy" "podLabels" $injection) }}
{{- include "sample.service" (dict "root" . "name" .Release.Name "type" ((.Values.service | default dict).type | default "LoadBalancer")) }}
