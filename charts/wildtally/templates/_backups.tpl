{{- define "wildtally.backsUpFiles" -}}
{{ if and .Values.postgresql.backup.enabled .Values.s3.bundled .Values.mlflow.bundled }}true{{ end }}
{{- end }}

{{/* The server whose pod holds the backups' volume too, so that it is bound and can be read. */}}
{{- define "wildtally.backupHolder" -}}
{{- if and .Values.postgresql.backup.enabled .Values.postgresql.bundled -}}
postgresql
{{- else if include "wildtally.backsUpFiles" . -}}
s3
{{- end }}
{{- end }}

{{/* Takes the root, the Job's name and its containers, which run one after the other. */}}
{{- define "wildtally.backupJob" -}}
{{- $root := index . 0 }}{{ $containers := slice . 2 -}}
{{- $holder := include "wildtally.backupHolder" $root -}}
backoffLimit: 3
activeDeadlineSeconds: 21600
template:
  metadata:
    labels:
      {{- include "wildtally.podLabels" . | nindent 6 }}
      wildtally/client: "true"
  spec:
    restartPolicy: Never
    {{- include "wildtally.pod" (list $root (ternary 999 1000 (eq $holder "postgresql"))) | nindent 4 }}
    # One node can mount the volume.
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "wildtally.selector" (list $root $holder) | nindent 16 }}
    {{- range initial $containers }}
    initContainers:
      {{- . | nindent 6 }}
    {{- end }}
    containers:
      {{- last $containers | nindent 6 }}
    volumes:
      - {name: scripts, configMap: {name: wildtally-scripts}}
      - name: backups
        {{- include "wildtally.claimVolume" (list $root "backup" $root.Values.postgresql.backup.storage) | nindent 8 }}
{{- end }}

{{- define "wildtally.backupMounts" -}}
{{ include "wildtally.jobResources" . }}
volumeMounts:
  - {name: scripts, mountPath: /scripts}
  - {name: backups, mountPath: /backups}
{{- end }}

{{- define "wildtally.dumpDatabases" -}}
- name: databases
  {{- include "wildtally.container" (list . .Values.postgresql.image) | nindent 2 }}
  command: [sh, /scripts/backup.sh]
  env:
    - {name: PGHOST, value: {{ include "wildtally.host" (list . "postgresql") | quote }}}
    - {name: KEEP, value: {{ int .Values.postgresql.backup.keep | quote }}}
    {{- include "wildtally.databaseVariables" . | nindent 4 }}
  {{- include "wildtally.backupMounts" . | nindent 2 }}
{{- end }}

{{/* Takes the root, and "backup" or "restore". */}}
{{- define "wildtally.mirrorFiles" -}}
{{- $root := index . 0 -}}
- name: files
  {{- include "wildtally.container" (list $root (include "wildtally.mlflowImage" $root)) | nindent 2 }}
  command: [python3, /scripts/mirror_files.py, {{ index . 1 }}]
  env:
    - {name: BACKUPS, value: /backups}
    - {name: BUCKET, value: {{ quote $root.Values.s3.bucket }}}
    - {name: AWS_DEFAULT_REGION, value: {{ quote $root.Values.s3.region }}}
    - {name: AWS_ENDPOINT_URL, value: {{ include "wildtally.s3Endpoint" $root | quote }}}
    {{- include "wildtally.secretVariable" (list $root "AWS_ACCESS_KEY_ID" "s3" "access-key-id") | nindent 4 }}
    {{- include "wildtally.secretVariable" (list $root "AWS_SECRET_ACCESS_KEY" "s3" "secret-access-key") | nindent 4 }}
  {{- include "wildtally.backupMounts" $root | nindent 2 }}
{{- end }}
