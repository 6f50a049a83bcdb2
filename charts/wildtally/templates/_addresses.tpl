{{/* Names are fixed, since the pipelines look for the ConfigMap "wildtally": a release a namespace. */}}

{{- define "wildtally.host" -}}
{{- $root := index . 0 }}{{ $part := index . 1 -}}
{{ get $root.Values.serviceHosts $part | default (printf "wildtally-%s.%s.svc" $part $root.Release.Namespace) }}
{{- end }}

{{- define "wildtally.mlflowUrl" -}}
{{- if .Values.mlflow.bundled -}}
http://{{ include "wildtally.host" (list . "mlflow") }}:5000
{{- else -}}
{{ .Values.mlflow.external.url | trimSuffix "/" }}
{{- end }}
{{- end }}

{{- define "wildtally.mlflowBrowserUrl" -}}
{{- if .Values.ingress.mlflowHost -}}
https://{{ .Values.ingress.mlflowHost }}
{{- else if .Values.mlflow.bundled -}}
http://localhost:5000
{{- else -}}
{{ include "wildtally.mlflowUrl" . }}
{{- end }}
{{- end }}

{{- define "wildtally.s3Endpoint" -}}
{{- if .Values.s3.bundled -}}
http://{{ include "wildtally.host" (list . "s3") }}:8333
{{- else -}}
{{ .Values.s3.external.endpoint | trimSuffix "/" }}
{{- end }}
{{- end }}

{{/* What follows the @ in a database's URL. Takes the root, and "mlflow" or "optuna". */}}
{{- define "wildtally.database" -}}
{{- $root := index . 0 }}{{ $server := $root.Values.postgresql -}}
{{- $database := (get $server (index . 1)).database -}}
{{- if $server.bundled -}}
{{ include "wildtally.host" (list $root "postgresql") }}:5432/{{ $database }}
{{- else -}}
{{ $server.external.host }}:{{ int $server.external.port }}/{{ $database }}?sslmode={{ $server.external.sslMode }}
{{- end }}
{{- end }}

{{- define "wildtally.kubeflowUrl" -}}
{{ .Values.kubeflow.url | default (ternary "http://ml-pipeline.kubeflow:8888" "http://ml-pipeline:8888" .Values.kubeflow.multiUser) }}
{{- end }}

{{/* The account that Kubeflow gives a run that names none, as one started from its form does. */}}
{{- define "wildtally.defaultRunner" -}}
{{ ternary "default-editor" "pipeline-runner" .Values.kubeflow.multiUser }}
{{- end }}

{{- define "wildtally.stepsAccount" -}}
{{ .Values.steps.serviceAccount | default (ternary "default-editor" "wildtally-steps" .Values.kubeflow.multiUser) }}
{{- end }}

{{- define "wildtally.stepsImage" -}}
{{ .Values.steps.image | default (printf "wildtally:%s" .Chart.AppVersion) }}
{{- end }}

{{- define "wildtally.mlflowImage" -}}
{{ .Values.mlflow.image | default (printf "wildtally-mlflow:%s" .Chart.AppVersion) }}
{{- end }}
