{{- define "labels" }}app.kubernetes.io/name: kuma{{ end }}
{{- $cert := genSelfSignedCert "kuma" nil (list (printf "kuma-control-plane.%s.svc" .Release.Namespace)) 3650 }}
{{- with (lookup "v1" "Secret" .Release.Namespace "kuma-tls-cert").data }}
{{- $cert = dict "Cert" (index . "tls.crt" | b64dec) "Key" (index . "tls.key" | b64dec) }}
{{- end }}
{{- include "sample.tls" (dict "root" . "name" "kuma-tls-cert" "cert" $cert) }}
{{- $env := list }}
{{- with (.Values.controlPlane | default dict).kdsGlobalAddress }}
{{- $env = list (dict "name" "KUMA_MULTIZONE_ZONE_GLOBAL_ADDRESS" "value" .) }}
{{- end }}
{{- include "sample.workload" (dict "root" . "env" $env "name" "kuma-control-plane" "role" "kuma-control-plane" "secret" "kuma-tls-cert" "port" 5443) }}
{{- include "sample.service" (dict "root" . "name" "kuma-control-plane") }}
{{- include "sample.hook" (dict "root" . "name" "kuma-patch-ns" "events" "pre-install") }}
{{- include "sample.hook" (dict "root" . "name" "kuma-delete-webhook" "events" "pre-delete") }}
{{- $hook := dict "root" . "service" "kuma-control-plane" "cert" $cert "policy" "Fail" }}
{{- /* These two are cluster-scoped, and name a namespace all the same. */}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "kuma-admission-mutating-webhook-configuration") }}
webhooks:
{{- include "sample.webhook" (merge (dict "name" "namespace-kuma-injector.kuma.io" "resource" "pods" "path" "/inject-sidecar"
  "namespaces" `[{key: kuma.io/sidecar-injection, operator: In, values: [enabled, "true"]}]`) $hook) }}
{{- include "sample.webhook" (merge (dict "name" "pods-kuma-injector.kuma.io" "resource" "pods" "path" "/inject-sidecar"
  "namespaces" `[{key: kuma.io/sidecar-injection, operator: Exists}]`
  "objects" `[{key: kuma.io/sidecar-injection, operator: In, values: [enabled, "true"]}]`) $hook) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "kuma-validating-webhook-configuration") }}
webhooks:
{{- include "sample.webhook" (merge (dict "name" "validator.kuma-admission.kuma.io" "group" "kuma.io" "operations" "[CREATE, UPDATE, DELETE]") $hook) }}
