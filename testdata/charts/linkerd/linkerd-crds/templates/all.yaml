{{- define "labels" }}linkerd.io/control-plane-ns: {{ .Release.Namespace }}{{ end }}
{{- include "sample.crd" (dict "root" . "kind" "ServiceProfile" "group" "linkerd.io" "versions" (list "v1alpha2" "v1alpha1")) }}
{{- include "sample.crd" (dict "root" . "kind" "Server" "group" "policy.linkerd.io" "versions" (list "v1beta1")) }}
{{- /* The stable line ships a Gateway API CRD that nothing protects. */}}
{{- if or (hasPrefix "stable" .Chart.AppVersion) .Values.installGatewayAPI }}
{{- include "sample.crd" (dict "root" . "kind" "HTTPRoute" "group" "gateway.networking.k8s.io" "versions" (list "v1beta1") "annotations" (dict "api-approved.kubernetes.io" "unapproved, a sample" "gateway.networking.k8s.io/bundle-version" "v0.7.1")) }}
{{- end }}
