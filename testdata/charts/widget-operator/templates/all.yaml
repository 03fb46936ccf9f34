{{- /* An operator with a CRD and delete hooks. It also stands for a made-up mesh, and for any chart through "extra". */}}
{{- define "labels" }}widgets.example.com/part: operator{{ end }}
{{- include "sample.workload" (dict "root" . "name" "widget-operator" "role" "widget-operator"
  "rules" (list (dict "apiGroups" (list "example.com") "resources" (list "widgets") "verbs" (list "update")))) }}
{{- include "sample.service" (dict "root" . "name" "widget-operator") }}
{{- if .Values.widgetVersions }}
{{- include "sample.crd" (dict "root" . "kind" "Widget" "group" "example.com" "versions" .Values.widgetVersions) }}
{{- end }}
{{- if .Values.hooks }}
{{- include "sample.hook" (dict "root" . "name" "before" "events" "pre-delete") }}
{{- include "sample.hook" (dict "root" . "name" "after" "events" "post-delete") }}
{{- end }}
---
{{ .Values.extra }}
