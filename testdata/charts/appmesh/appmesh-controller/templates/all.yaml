{{- define "labels" }}app.kubernetes.io/name: appmesh-controller{{ end }}
{{- $service := "appmesh-controller-webhook-service" }}
{{- $cert := genSelfSignedCert "webhook" nil (list (printf "%s.%s.svc" $service .Release.Namespace)) 365 }}
{{- include "sample.tls" (dict "root" . "name" "appmesh-controller-webhook-server-cert" "cert" $cert) }}
{{- include "sample.workload" (dict "root" . "name" "appmesh-controller" "role" "appmesh-controller-role" "secret" "appmesh-controller-webhook-server-cert") }}
{{- include "sample.service" (dict "root" . "name" $service "workload" "appmesh-controller") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "appmesh-controller-mutating-webhook-configuration" "cluster" true) }}
webhooks:
{{- include "sample.webhook" (dict "root" . "name" "mpod.appmesh.k8s.aws" "service" $service "cert" $cert "policy" "Fail" "resource" "pods"
  "namespaces" "[{key: appmesh.k8s.aws/sidecarInjectorWebhook, operator: In, values: [enabled, disabled]}]") }}
