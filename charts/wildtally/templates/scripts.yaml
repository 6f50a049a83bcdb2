apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wildtally.metadata" (list . "scripts") | nindent 2 }}
data:
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
