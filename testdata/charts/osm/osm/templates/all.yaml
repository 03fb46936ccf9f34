{{- define "labels" }}app.kubernetes.io/name: openservicemesh.io{{ end }}
{{- range $name := list "osm-controller" "osm-injector" }}
{{- include "sample.workload" (dict "root" $ "name" $name "role" $name) }}
{{- end }}
---
apiVersion: v1
kind: Service
{{- include "sample.metadata" (dict "root" . "name" "osm-injector") }}
spec: {selector: {workload: osm-injector}, ports: [{port: 9090, targetPort: https}]}
{{- include "sample.hook" (dict "root" . "name" (print .Release.Name "-cleanup") "events" "post-delete") }}
