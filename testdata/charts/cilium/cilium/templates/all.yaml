{{- define "labels" }}app.kubernetes.io/part-of: cilium{{ end }}
apiVersion: v1
kind: Namespace
{{- include "sample.metadata" (dict "root" . "name" "cilium-secrets" "cluster" true) }}
---
apiVersion: v1
kind: Secret
metadata: {name: cilium-ca, namespace: {{ .Release.Namespace }}}
{{- with lookup "v1" "Secret" .Release.Namespace "cilium-ca" }}
data: {{ toJson .data }}
{{- else }}
{{- $ca := genCA "Cilium CA" 1095 }}
data: {ca.crt: {{ b64enc $ca.Cert }}, ca.key: {{ b64enc $ca.Key }}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-config, namespace: {{ .Release.Namespace }}}
data: {cni-chaining-mode: {{ .Values.cni.chainingMode | quote }}{{ with .Values.encryption }}, enable-{{ .type }}: {{ .enabled | quote }}{{ end }}}
{{- include "sample.workload" (dict "root" . "name" "cilium" "role" "cilium" "kind" "DaemonSet" "labels" (dict "k8s-app" "cilium")) }}
{{- include "sample.workload" (dict "root" . "name" "cilium-operator" "role" "cilium-operator" "labels" (dict "io.cilium/app" "operator")) }}
