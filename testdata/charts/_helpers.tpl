{{/* Copied into each sample chart. Every helper takes a dict with "root", the chart's context. */}}

{{- define "sample.metadata" }}
metadata:
  name: {{ .name }}
  {{- if not .cluster }}
  namespace: {{ .namespace | default .root.Release.Namespace }}
  {{- end }}
  labels: {{ merge (dict) (.labels | default dict) (include "labels" .root | fromYaml) | toJson }}
  annotations: {{ .annotations | default dict | toJson }}
{{- end }}

{{/* A workload with its account, and a role bound to the account. */}}
{{- define "sample.workload" }}
---
apiVersion: v1
kind: ServiceAccount
{{- include "sample.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{- include "sample.metadata" (dict "root" .root "name" .role "cluster" true) }}
rules: {{ .rules | default (list (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list"))) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{- include "sample.metadata" (dict "root" .root "name" .role "cluster" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .role }}}
subjects: [{kind: ServiceAccount, name: {{ .name }}, namespace: {{ .namespace | default .root.Release.Namespace }}}]
---
apiVersion: apps/v1
kind: {{ .kind | default "Deployment" }}
{{- include "sample.metadata" . }}
spec:
  {{- if not .kind }}
  replicas: {{ .root.Values.controllerReplicas | default 1 }}
  {{- end }}
  {{- with and .kind .root.Values.updateStrategy }}
  updateStrategy: {type: {{ .type }}}
  {{- end }}
  selector: {matchLabels: {workload: {{ .name }}}}
  template:
    metadata:
      labels: {{ merge (dict "workload" .name) (.podLabels | default dict) (.labels | default dict) | toJson }}
      annotations: {{ merge (dict) (.podAnnotations | default dict) (.root.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ .name }}
      containers:
        - name: {{ .container | default "main" }}
          image: {{ .hub | default "example.test" }}/{{ .root.Chart.Name }}:{{ .root.Values.controllerImageVersion | default .root.Values.tag | default .root.Chart.AppVersion }}
          {{- with (.root.Values.controllerResources | default dict).memory }}
          resources: {limits: {memory: {{ .limit }}}}
          {{- end }}
          {{- with .command }}
          command: {{ toJson . }}
          {{- end }}
          {{- with .env }}
          env: {{ toJson . }}
          {{- end }}
          ports: [{name: https, containerPort: {{ .port | default 8443 }}}]
      {{- with .secret }}
      volumes: [{name: tls, secret: {secretName: {{ . }}}}]
      {{- end }}
{{- end }}

{{- define "sample.service" }}
---
apiVersion: v1
kind: Service
{{- include "sample.metadata" . }}
spec:
  type: {{ .type | default "ClusterIP" }}
  selector: {workload: {{ .workload | default .name }}}
  ports: [{port: 443, targetPort: https}]
{{- end }}

{{- define "sample.tls" }}
---
apiVersion: v1
kind: Secret
{{- include "sample.metadata" . }}
type: kubernetes.io/tls
data: {tls.crt: {{ b64enc .cert.Cert }}, tls.key: {{ b64enc .cert.Key }}}
{{- end }}

{{- define "sample.crd" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{- include "sample.metadata" (merge (dict "cluster" true "name" (printf "%ss.%s" (lower .kind) .group)) .) }}
spec:
  group: {{ .group }}
  scope: Namespaced
  names: {kind: {{ .kind }}, plural: {{ lower .kind }}s}
  versions:
  {{- range $i, $version := .versions }}
    - {name: {{ $version }}, served: true, storage: {{ eq $i 0 }}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  {{- end }}
{{- end }}

{{/* One entry of a webhook configuration. */}}
{{- define "sample.webhook" }}
  - name: {{ .name }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .policy }}
    clientConfig:
      {{- if .url }}
      url: {{ .url }}
      {{- else }}
      service: {name: {{ .service }}, namespace: {{ .root.Release.Namespace }}, path: {{ .path | default "/" }}}
      {{- end }}
      {{- with .cert }}
      caBundle: {{ b64enc .Cert }}
      {{- end }}
    rules: [{apiGroups: [{{ .group | default "" | quote }}], apiVersions: ["*"], resources: [{{ .resource | default "*" | quote }}], operations: {{ .operations | default "[CREATE]" }}}]
    namespaceSelector: {matchExpressions: {{ .namespaces | default "[]" }}}
    objectSelector: {matchExpressions: {{ .objects | default "[]" }}}
{{- end }}

{{- define "sample.hook" }}
{{- $hook := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" (.policy | default "before-hook-creation") }}
---
apiVersion: v1
kind: ServiceAccount
{{- include "sample.metadata" (dict "root" .root "name" .name "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
{{- include "sample.metadata" (dict "root" .root "name" .name "annotations" (merge (dict "helm.sh/hook-weight" "5") $hook)) }}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {{ .root.Values.hookAnnotations | default dict | toJson }}}
    spec:
      serviceAccountName: {{ .name }}
      restartPolicy: Never
      containers: [{name: hook, image: example.test/hook:1}]
{{- end }}
