{{- with .Values.ingress }}
{{- if or .mlflowHost .s3Host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "wildtally.metadata" (list $ "ingress") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - secretName: {{ quote .tlsSecret }}
      hosts: {{ list .mlflowHost .s3Host | compact | toJson }}
  rules:
    {{- range $part, $host := dict "mlflow" .mlflowHost "s3" .s3Host }}
    {{- if $host }}
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: wildtally-{{ $part }}, port: {name: http}}}}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
