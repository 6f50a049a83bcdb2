{{- include "wildtally.loadCredentials" . }}
{{- range $part, $credentials := .credentials }}
{{- $settings := get $.Values $part }}
{{- if and $settings.bundled (not $settings.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "wildtally.metadata" (list $ $part) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- range $key, $value := $credentials }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
