{{- define "labels" }}app.kubernetes.io/part-of: istio{{ end }}
{{- range $kind, $group := dict "VirtualService" "networking.istio.io" "PeerAuthentication" "security.istio.io" }}
{{- include "sample.crd" (dict "root" $ "kind" $kind "group" $group "versions" (list "v1") "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
{{- $revision := .Values.defaultRevision | default "default" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "istiod-default-validator" "cluster" true "labels" (dict "app" "istiod" "istio.io/rev" $revision)) }}
webhooks:
{{- include "sample.webhook" (dict "root" . "name" "validation.istio.io" "service" (print "istiod-" $revision | trimSuffix "-default") "policy" "Ignore" "group" "networking.istio.io" "path" "/validate") }}
