{{- if .Values.networkPolicy.enabled }}
{{- range $part, $port := dict "mlflow" 5000 "postgresql" 5432 "s3" 8333 }}
{{- if (get $.Values $part).bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wildtally.metadata" (list $ $part) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wildtally.selector" (list $ $part) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        - podSelector: {matchLabels: {wildtally/client: "true"}}
        {{- if ne $part "mlflow" }}
        - podSelector:
            matchLabels:
              {{- include "wildtally.selector" (list $ "mlflow") | nindent 14 }}
        {{- end }}
        {{- if ne $part "postgresql" }}
        {{- range $.Values.networkPolicy.alsoFrom }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
  {{- if eq $part "mlflow" }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $.Values.postgresql.bundled }}
    - ports: [{port: 5432}]
      to:
        - podSelector:
            matchLabels:
              {{- include "wildtally.selector" (list $ "postgresql") | nindent 14 }}
    {{- else }}
    - ports: [{port: {{ int $.Values.postgresql.external.port }}}]
    {{- end }}
    {{- if $.Values.s3.bundled }}
    - ports: [{port: 8333}]
      to:
        - podSelector:
            matchLabels:
              {{- include "wildtally.selector" (list $ "s3") | nindent 14 }}
    {{- else }}
    # A policy cannot name a host, and an outside store may bring redirects and a token service.
    - {}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
