{{- if include "wildtally.backupHolder" . }}
{{- /* The files come second, so that they hold all that the dump names. */}}
{{- $job := list . "backup" }}
{{- if .Values.postgresql.bundled }}{{ $job = append $job (include "wildtally.dumpDatabases" .) }}{{ end }}
{{- if include "wildtally.backsUpFiles" . }}{{ $job = append $job (include "wildtally.mirrorFiles" (list . "backup")) }}{{ end }}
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
      {{- include "wildtally.backupJob" $job | nindent 6 }}
{{- if include "wildtally.backsUpFiles" . }}
---
# It never fires. It is the pattern for `kubectl create job --from`.
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "wildtally.metadata" (list . "restore-files") | nindent 2 }}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      {{- include "wildtally.backupJob" (list . "restore-files" (include "wildtally.mirrorFiles" (list . "restore"))) | nindent 6 }}
{{- end }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "wildtally-mlflow" }}
{{- if and .Values.postgresql.bundled $running (lookup "batch/v1" "CronJob" .Release.Namespace "wildtally-backup") }}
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
  {{- include "wildtally.backupJob" (list . "backup" (include "wildtally.dumpDatabases" .)) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
