{{- define "labels" }}{app.kubernetes.io/part-of: istio, app.kubernetes.io/name: ztunnel}{{ end }}
{{- $revision := dict }}
{{- with .Values.revision }}{{ $_ := set $revision "istio.io/rev" . }}{{ end }}
{{- include "sample.workload" (dict "root" . "name" "ztunnel" "role" "ztunnel" "kind" "DaemonSet" "container" "istio-proxy" "podAnnotations" $revision) }}
