{{- define "labels" }}{app.kubernetes.io/part-of: istio, app: istiod, istio.io/rev: {{ .Values.revision | default "default" | quote }}}{{ end }}
{{- $revision := .Values.revision | default "default" }}
{{- $suffix := print "-" $revision | trimSuffix "-default" }}
{{- $name := print "istiod" $suffix }}
{{- $values := .Values | toJson | fromJson }}
{{- $url := dig "istiodRemote" "injectionURL" "" $values }}
{{- if not $url }}
{{- $env := list }}
{{- range $name, $value := dig "pilot" "env" dict $values }}{{ $env = append $env (dict "name" $name "value" (toString $value)) }}{{ end }}
{{- if eq (.Values.profile | default "") "ambient" }}{{ $env = append $env (dict "name" "PILOT_ENABLE_AMBIENT" "value" "true") }}{{ end }}
{{- include "sample.workload" (dict "root" . "name" $name "role" (printf "istiod-clusterrole%s-%s" $suffix .Release.Namespace) "port" 15017 "container" "discovery"
  "env" $env "hub" .Values.global.hub "podLabels" (dict "istio.io/rev" $revision "sidecar.istio.io/inject" "false")) }}
{{- include "sample.service" (dict "root" . "name" $name) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" . "name" (print "istio" $suffix)) }}
data:
  mesh: {{ merge (dict) (.Values.meshConfig | default dict) (dict "trustDomain" "cluster.local") | toYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
{{- include "sample.metadata" (dict "root" . "name" (print "istio-sidecar-injector" $suffix)) }}
data:
  {{- with pick .Values.global "multiCluster" "meshID" "network" }}
  values: {{ dict "global" . | toJson | toJson }}
  {{- end }}
  config: |
    policy: {{ dig "global" "proxy" "autoInject" "enabled" $values }}
    neverInjectSelector: {{ dig "sidecarInjectorWebhook" "neverInjectSelector" list $values | toJson }}
    {{- with dig "sidecarInjectorWebhook" "defaultTemplates" list $values }}
    defaultTemplates: {{ toJson . }}
    {{- end }}
{{- $hook := dict "root" . "url" $url "service" $name "policy" "Fail" "resource" "pods" "path" "/inject" "objects" `[{key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}]` }}
{{- $unlabelled := "[{key: istio.io/rev, operator: DoesNotExist}, {key: istio-injection, operator: DoesNotExist}]" }}
{{- range $selected := prepend (.Values.revisionTags | default list) $revision }}
{{- $own := eq $selected $revision }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{- include "sample.metadata" (dict "root" $ "cluster" true "name" (ternary (print "istio-sidecar-injector" $suffix) (print "istio-revision-tag-" $selected) $own) "labels" (ternary dict (dict "istio.io/tag" $selected) $own)) }}
webhooks:
{{- include "sample.webhook" (merge (dict "name" "rev.namespace.sidecar-injector.istio.io" "namespaces" (printf "[{key: istio.io/rev, operator: In, values: [%q]}, {key: istio-injection, operator: DoesNotExist}]" $selected)) $hook) }}
{{- include "sample.webhook" (merge (dict "name" "rev.object.sidecar-injector.istio.io" "namespaces" $unlabelled
  "objects" (printf `[{key: istio.io/rev, operator: In, values: [%q]}, {key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}]` $selected)) $hook) }}
{{- if eq $selected "default" }}
{{- include "sample.webhook" (merge (dict "name" "namespace.sidecar-injector.istio.io" "namespaces" "[{key: istio-injection, operator: In, values: [enabled]}]") $hook) }}
{{- include "sample.webhook" (merge (dict "name" "object.sidecar-injector.istio.io" "namespaces" $unlabelled
  "objects" `[{key: sidecar.istio.io/inject, operator: In, values: ["true"]}, {key: istio.io/rev, operator: DoesNotExist}]`) $hook) }}
{{- if dig "sidecarInjectorWebhook" "enableNamespacesByDefault" false $values }}
{{- include "sample.webhook" (merge (dict "name" "auto.sidecar-injector.istio.io"
  "namespaces" (print ($unlabelled | trimSuffix "]") ", {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]")
  "objects" "[{key: sidecar.istio.io/inject, operator: DoesNotExist}, {key: istio.io/rev, operator: DoesNotExist}]") $hook) }}
{{- end }}
{{- end }}
{{- end }}
