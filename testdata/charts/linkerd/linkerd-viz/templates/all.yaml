{{- define "labels" }}linkerd.io/extension: viz{{ end }}
{{- $ns := .Release.Namespace }}
{{- $cert := genSelfSignedCert "tap" nil (list (printf "tap.%s.svc" $ns)) 365 }}
{{- include "sample.tls" (dict "root" . "name" "tap-k8s-tls" "cert" $cert) }}
{{- include "sample.workload" (dict "root" . "name" "tap" "role" (printf "linkerd-%s-tap" $ns) "secret" "tap-k8s-tls" "port" 8089
  "podAnnotations" (dict "linkerd.io/inject" "enabled" "checksum/config" (sha256sum $cert.Cert))) }}
{{- include "sample.service" (dict "root" . "name" "tap") }}
{{- include "sample.hook" (dict "root" . "name" "namespace-metadata" "events" "post-install" "policy" "before-hook-creation,hook-succeeded") }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{- include "sample.metadata" (dict "root" . "name" "v1alpha1.tap.linkerd.io" "cluster" true) }}
spec:
  group: tap.linkerd.io
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 100
  service: {name: tap, namespace: {{ $ns }}}
  caBundle: {{ b64enc $cert.Cert }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{- include "sample.metadata" (dict "root" . "name" (printf "linkerd-%s-tap-auth-reader" $ns) "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: tap, namespace: {{ $ns }}}]
---
apiVersion: policy.linkerd.io/v1beta1
kind: Server
{{- include "sample.metadata" (dict "root" . "name" "tap-api") }}
spec: {port: https}
{{- with (.Values.prometheus | default dict).remoteWrite }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" $ "name" "prometheus-config") }}
data: {prometheus.yml: {{ toYaml (dict "remote_write" .) | toJson }}}
{{- end }}
