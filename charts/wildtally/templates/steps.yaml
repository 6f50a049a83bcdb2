{{- include "wildtally.loadCredentials" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: wildtally
  labels:
    {{- include "wildtally.labels" (list . "steps") | nindent 4 }}
data:
  MLFLOW_TRACKING_URI: {{ include "wildtally.mlflowUrl" . | quote }}
  WILDTALLY_STORE: {{ printf "s3://%s/store" .Values.s3.bucket | quote }}
  AWS_DEFAULT_REGION: {{ quote .Values.s3.region }}
  {{- with include "wildtally.s3Endpoint" . }}
  AWS_ENDPOINT_URL: {{ quote . }}
  {{- end }}
  {{- if .Values.steps.fp32 }}
  WILDTALLY_PRECISION: fp32
  {{- end }}
  WILDTALLY_MLFLOW_URL: {{ include "wildtally.mlflowBrowserUrl" . | quote }}
  WILDTALLY_KUBEFLOW_API: {{ include "wildtally.kubeflowUrl" . | quote }}
  {{- with .Values.kubeflow.browserUrl }}
  WILDTALLY_KUBEFLOW_URL: {{ quote . }}
  {{- end }}
{{- if not .Values.steps.existingSecret }}
{{- /* urlquery writes a space as +, which a URL's password keeps as it is. */}}
{{- $password := get .credentials.postgresql "optuna-password" | urlquery | replace "+" "%20" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: wildtally
  labels:
    {{- include "wildtally.labels" (list . "steps") | nindent 4 }}
data:
  MLFLOW_TRACKING_USERNAME: {{ get .credentials.mlflow "steps-username" | b64enc | quote }}
  MLFLOW_TRACKING_PASSWORD: {{ get .credentials.mlflow "steps-password" | b64enc | quote }}
  {{- with .credentials.s3 }}
  AWS_ACCESS_KEY_ID: {{ get . "access-key-id" | b64enc | quote }}
  AWS_SECRET_ACCESS_KEY: {{ get . "secret-access-key" | b64enc | quote }}
  {{- end }}
  WILDTALLY_SEARCH_DATABASE: {{ printf "postgresql://%s:%s@%s" .Values.postgresql.optuna.user $password (include "wildtally.database" (list . "optuna")) | b64enc | quote }}
{{- end }}
