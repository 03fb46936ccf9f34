{{- define "labels" }}linkerd.io/control-plane-ns: {{ .Release.Namespace }}{{ end }}
{{- $ns := .Release.Namespace }}
{{- $injector := genSelfSignedCert "injector" nil (list (printf "linkerd-proxy-injector.%s.svc" $ns)) 365 }}
{{- $validator := genSelfSignedCert "validator" nil (list (printf "linkerd-sp-validator.%s.svc" $ns)) 365 }}
{{- range $name, $cert := dict "identity" nil "proxy-injector" $injector "destination" $validator }}
{{- $workload := dict "root" $ "name" (print "linkerd-" $name) "role" (printf "linkerd-%s-%s" $ns $name) "labels" (dict "linkerd.io/control-plane-component" $name) }}
{{- if $cert }}
{{- $secret := ternary "linkerd-proxy-injector-k8s-tls" "linkerd-sp-validator-k8s-tls" (eq $name "proxy-injector") }}
{{- $workload = merge $workload (dict "secret" $secret "podAnnotations" (dict "checksum/config" (sha256sum $cert.Cert))) }}
{{- include "sample.tls" (dict "root" $ "name" $secret "cert" $cert) }}
{{- end }}
{{- include "sample.workload" $workload }}
{{- end }}
{{- include "sample.service" (dict "root" . "name" "linkerd-proxy-injector") }}
{{- include "sample.service" (dict "root" . "name" "linkerd-sp-validator" "workload" "linkerd-destination") }}
{{- if eq .Values.identity.issuer.scheme "linkerd.io/tls" }}
---
apiVersion: v1
kind: Secret
{{- include "sample.metadata" (dict "root" . "name" "linkerd-identity-issuer") }}
data:
  crt.pem: {{ required "the issuer's certificate is missing" .Values.identity.issuer.tls.crtPEM | trim | b64enc }}
  key.pem: {{ required "the issuer's key is missing" .Values.identity.issuer.tls.keyPEM | trim | b64enc }}
{{- end }}
{{- if not .Values.identity.externalCA }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" . "name" "linkerd-identity-trust-roots") }}
data:
  ca-bundle.crt: {{ .Values.identityTrustAnchorsPEM | trim | toJson }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" . "name" "linkerd-config") }}
data:
  values: |
    clusterDomain: {{ .Values.clusterDomain }}
    controllerLogLevel: {{ .Values.controllerLogLevel }}
    cniEnabled: {{ .Values.cniEnabled }}
    controllerReplicas: {{ .Values.controllerReplicas }}
    {{- with .Values.controllerResources }}
    controllerResources: {{ toJson . }}
    {{- end }}
    webhookFailurePolicy: {{ .Values.webhookFailurePolicy }}
    proxy:
      logLevel: {{ .Values.proxy.logLevel }}
      defaultInboundPolicy: {{ .Values.proxy.defaultInboundPolicy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "linkerd-proxy-injector-webhook-config" "cluster" true) }}
webhooks:
{{- include "sample.webhook" (dict "root" . "name" "linkerd-proxy-injector.linkerd.io" "service" "linkerd-proxy-injector" "cert" $injector "policy" .Values.webhookFailurePolicy "resource" "pods"
  "namespaces" "[{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]" "objects" "[{key: linkerd.io/control-plane-component, operator: DoesNotExist}]") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" "linkerd-sp-validator-webhook-config" "cluster" true) }}
webhooks:
{{- include "sample.webhook" (dict "root" . "name" "linkerd-sp-validator.linkerd.io" "service" "linkerd-sp-validator" "cert" $validator "policy" .Values.webhookFailurePolicy "group" "linkerd.io" "operations" "[CREATE, UPDATE]") }}
