{{- if and .Values.postgresql.bundled .Values.postgresql.backup.enabled }}
{{ include "wildtally.claim" (list . "backup" .Values.postgresql.backup.storage) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "wildtally.metadata" (list . "backup") | nindent 2 }}
spec:
  schedule: {{ quote .Values.postgresql.backup.cron }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- include "wildtally.backupJob" . | nindent 6 }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "wildtally-mlflow" }}
{{- if and $running (lookup "batch/v1" "CronJob" .Release.Namespace "wildtally-backup") }}
{{- if ne (first $running.spec.template.spec.containers).image (include "wildtally.mlflowImage" .) }}
---
# Another MLflow may migrate the database, which no rollback undoes.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wildtally.metadata" (list . "backup-before-upgrade") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  ttlSecondsAfterFinished: 604800
  {{- include "wildtally.backupJob" . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
