{{- if .Values.postgresql.bundled }}
{{- $part := list . "postgresql" }}
{{- $settings := .Values.postgresql }}
{{ include "wildtally.service" (list . "postgresql" "postgresql" 5432) }}
---
{{ include "wildtally.claim" (append $part $settings.storage) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  serviceName: wildtally-postgresql
  # With OrderedReady, a pod that cannot start would block the upgrade that mends it.
  podManagementPolicy: Parallel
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
      {{- /* initdb needs its user in /etc/passwd, and the image's postgres is 999. */}}
      {{- include "wildtally.pod" (list . 999) | nindent 6 }}
      terminationGracePeriodSeconds: 120
      containers:
        - name: postgresql
          {{- include "wildtally.container" (list . $settings.image) | nindent 10 }}
          command: [sh, /scripts/serve-postgresql.sh]
          args: [-h, "*", -c, max_connections=200]
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: postgres}
            {{- include "wildtally.databaseVariables" . | nindent 12 }}
          ports:
            - {name: postgresql, containerPort: 5432}
          startupProbe: {exec: {command: [pg_isready, -h, 127.0.0.1]}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 900}
          readinessProbe: {exec: {command: [pg_isready, -h, 127.0.0.1]}, timeoutSeconds: 5}
          livenessProbe: {exec: {command: [pg_ctl, status]}, periodSeconds: 30, timeoutSeconds: 10}
          lifecycle:
            # SIGTERM would wait for every client to leave.
            preStop: {exec: {command: [pg_ctl, stop, --mode=fast, --no-wait]}}
          resources: {{ toJson $settings.resources }}
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            - {name: data, mountPath: /data}
            {{- if $settings.backup.enabled }}
            - {name: backups, mountPath: /backups}
            {{- end }}
      volumes:
        - {name: scripts, configMap: {name: wildtally-scripts}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        - name: data
          {{- include "wildtally.claimVolume" (append $part $settings.storage) | nindent 10 }}
        {{- if $settings.backup.enabled }}
        - name: backups
          {{- include "wildtally.claimVolume" (list . "backup" $settings.backup.storage) | nindent 10 }}
        {{- end }}
{{- end }}
