{{- if .Values.mlflow.bundled }}
{{- $part := list . "mlflow" }}
{{- $service := printf "wildtally-mlflow.%s" .Release.Namespace }}
{{- /* MLflow answers 403 to any other Host, and a name without :* matches no port. */}}
{{- $hosts := list }}
{{- $origins := list }}
{{- $outside := append .Values.mlflow.allowedHosts .Values.ingress.mlflowHost | compact }}
{{- range concat (list "localhost" "127.0.0.1" "wildtally-mlflow" $service (print $service ".svc") (print $service ".svc.cluster.local") (include "wildtally.host" $part)) $outside | uniq }}
{{- $hosts = concat $hosts (list . (print . ":*")) }}
{{- end }}
{{- range $outside }}
{{- $origins = append $origins (print "https://" .) }}
{{- end }}
{{ include "wildtally.service" (list . "mlflow" "http" 5000) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  # The old server must be gone before the new one upgrades the database.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "wildtally.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "wildtally.podLabels" $part | nindent 8 }}
      annotations:
        {{- include "wildtally.restartOnChange" . | nindent 8 }}
    spec:
      serviceAccountName: wildtally-mlflow
      {{- include "wildtally.pod" (list . 10001) | nindent 6 }}
      containers:
        - name: mlflow
          {{- include "wildtally.container" (list . (include "wildtally.mlflowImage" .)) | nindent 10 }}
          command: [python3, /scripts/serve_mlflow.py]
          args: [--host=0.0.0.0, --port=5000, --workers={{ int .Values.mlflow.workers }}]
          workingDir: /tmp
          env:
            - {name: HOME, value: /tmp}
            - name: MLFLOW_BACKEND_STORE_URI
              value: {{ printf "postgresql://%s@%s" .Values.postgresql.mlflow.user (include "wildtally.database" $part) | quote }}
            - {name: MLFLOW_ARTIFACTS_DESTINATION, value: {{ printf "s3://%s/mlflow" .Values.s3.bucket | quote }}}
            - {name: MLFLOW_SERVER_ALLOWED_HOSTS, value: {{ join "," $hosts | quote }}}
            {{- with $origins }}
            - {name: MLFLOW_SERVER_CORS_ALLOWED_ORIGINS, value: {{ join "," . | quote }}}
            {{- end }}
            - {name: AWS_DEFAULT_REGION, value: {{ quote .Values.s3.region }}}
            {{- with include "wildtally.s3Endpoint" . }}
            - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
            {{- end }}
            {{- if .Values.s3.bundled }}
            - {name: CREATE_BUCKET, value: {{ quote .Values.s3.bucket }}}
            {{- end }}
            {{- if or .Values.s3.bundled .Values.s3.existingSecret }}
            {{- include "wildtally.secretVariable" (list . "AWS_ACCESS_KEY_ID" "s3" "access-key-id") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "AWS_SECRET_ACCESS_KEY" "s3" "secret-access-key") | nindent 12 }}
            {{- end }}
            {{- include "wildtally.secretVariable" (list . "PGPASSWORD" "postgresql" "mlflow-password") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "MLFLOW_AUTH_ADMIN_PASSWORD" "mlflow" "admin-password") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "MLFLOW_FLASK_SERVER_SECRET_KEY" "mlflow" "secret-key") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "STEPS_USERNAME" "mlflow" "steps-username") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "STEPS_PASSWORD" "mlflow" "steps-password") | nindent 12 }}
          ports:
            - {name: http, containerPort: 5000}
          # Half an hour, so that a long migration is not cut short.
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 600}
          readinessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10, failureThreshold: 12}
          resources: {{ toJson .Values.mlflow.resources }}
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: scripts, configMap: {name: wildtally-scripts}}
        - {name: tmp, emptyDir: {}}
{{- end }}
