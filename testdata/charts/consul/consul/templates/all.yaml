{{- define "labels" }}{app: consul, chart: consul-helm, release: {{ .Release.Name }}}{{ end }}
{{- $name := .Values.global.name | default (print .Release.Name "-consul") }}
{{- $injector := print $name "-connect-injector" }}
{{- range $kind := list "ServiceDefaults" "GatewayClassConfig" }}
{{- include "sample.crd" (dict "root" $ "kind" (trimSuffix "s" $kind) "group" "consul.hashicorp.com" "versions" (list "v1alpha1")) | replace "kind: ServiceDefault," "kind: ServiceDefaults," }}
{{- end }}
{{- range $kind := concat (list "Gateway" "HTTPRoute") (ternary (list "GRPCRoute") list (hasPrefix "1." .Chart.Version)) }}
{{- include "sample.crd" (dict "root" $ "kind" $kind "group" "gateway.networking.k8s.io" "versions" (list "v1beta1" "v1alpha2") "annotations" (dict "api-approved.kubernetes.io" "unapproved")) }}
{{- end }}
{{- include "sample.workload" (dict "root" . "name" $injector "role" $injector "labels" (dict "component" "connect-injector") "podLabels" (dict "app" "consul")
  "command" (list (printf "inject -default-inject=%t -allow-k8s-namespace=\"*\"" .Values.connectInject.default))) }}
{{- include "sample.service" (dict "root" . "name" $injector) }}
{{- $server := dict "app" "consul" "chart" "consul-helm" "release" .Release.Name "component" "server" }}
---
apiVersion: apps/v1
kind: StatefulSet
{{- include "sample.metadata" (dict "root" . "name" (print $name "-server") "labels" $server) }}
spec:
  selector: {matchLabels: {{ toJson $server }}}
  template:
    metadata: {labels: {{ toJson $server }}}
    spec: {containers: [{name: consul, image: "example.test/consul:{{ .Chart.AppVersion }}"}]}
  volumeClaimTemplates:
    - {metadata: {name: data-{{ .Release.Namespace }}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ (.Values.server | default dict).storage | default "10Gi" }}}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" . "name" $injector "cluster" true) }}
webhooks:
{{- include "sample.webhook" (dict "root" . "name" (print $injector ".consul.hashicorp.com") "service" $injector "policy" "Fail" "resource" "pods" "path" "/mutate"
  "namespaces" "[{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]" "objects" "[{key: app, operator: NotIn, values: [consul]}]") }}
{{- if .Values.global.tls.enabled }}
{{- include "sample.hook" (dict "root" . "name" (print $name "-tls-init-cleanup") "events" "pre-delete" "policy" "hook-succeeded") }}
{{- end }}
{{- if .Values.global.acls.manageSystemACLs }}
---
apiVersion: batch/v1
kind: Job
{{- include "sample.metadata" (dict "root" . "name" (print $name "-server-acl-init")) }}
spec:
  template:
    metadata: {labels: {app: consul}}
    spec: {restartPolicy: Never, containers: [{name: init, image: "example.test/consul:{{ .Chart.AppVersion }}"}]}
{{- end }}
{{- with (.Values.server | default dict).extraConfig }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" $ "name" (print $name "-server-tmp-extra-config")) }}
data: {extra-from-values.json: {{ toJson . }}}
{{- end }}
