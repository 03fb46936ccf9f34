{{- define "labels" }}linkerd.io/cni-resource: "true"{{ end }}
{{- include "sample.workload" (dict "root" . "name" "linkerd-cni" "role" "linkerd-cni" "kind" "DaemonSet") }}
