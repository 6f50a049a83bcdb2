{{- define "wildtally.databaseVariables" -}}
- {name: BACKUPS, value: /backups}
{{- range $owner := list "mlflow" "optuna" }}
{{- $names := get $.Values.postgresql $owner }}
- {name: {{ upper $owner }}_DATABASE, value: {{ quote $names.database }}}
- {name: {{ upper $owner }}_USER, value: {{ quote $names.user }}}
{{ include "wildtally.secretVariable" (list $ (print (upper $owner) "_PASSWORD") "postgresql" (print $owner "-password")) }}
{{- end }}
{{- end }}

{{- define "wildtally.backupJob" -}}
backoffLimit: 3
activeDeadlineSeconds: 7200
template:
  metadata:
    labels:
      {{- include "wildtally.podLabels" (list . "backup") | nindent 6 }}
      wildtally/client: "true"
  spec:
    restartPolicy: Never
    {{- include "wildtally.pod" (list . 999) | nindent 4 }}
    # PostgreSQL's pod holds the backups' volume too, to restore from, and one node can mount it.
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "wildtally.selector" (list . "postgresql") | nindent 16 }}
    containers:
      - name: backup
        {{- include "wildtally.container" (list . .Values.postgresql.image) | nindent 8 }}
        command: [sh, /scripts/backup.sh]
        env:
          - {name: PGHOST, value: {{ include "wildtally.host" (list . "postgresql") | quote }}}
          - {name: KEEP, value: {{ int .Values.postgresql.backup.keep | quote }}}
          {{- include "wildtally.databaseVariables" . | nindent 10 }}
        {{- include "wildtally.jobResources" . | nindent 8 }}
        volumeMounts:
          - {name: scripts, mountPath: /scripts}
          - {name: backups, mountPath: /backups}
    volumes:
      - {name: scripts, configMap: {name: wildtally-scripts}}
      - name: backups
        {{- include "wildtally.claimVolume" (list . "backup" .Values.postgresql.backup.storage) | nindent 8 }}
{{- end }}
