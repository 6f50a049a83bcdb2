{{- if .Values.s3.bundled }}
{{- $part := list . "s3" }}
{{- $holdsBackups := eq (include "wildtally.backupHolder" .) "s3" }}
{{ include "wildtally.service" (list . "s3" "http" 8333) }}
---
{{ include "wildtally.claim" (append $part .Values.s3.storage) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  serviceName: wildtally-s3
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
      {{- include "wildtally.pod" (list . 1000) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: seaweedfs
          {{- include "wildtally.container" (list . .Values.s3.image) | nindent 10 }}
          command: [weed, -logtostderr, server]
          args:
            - -dir=/data
            # The master, volume server and filer ask for no key, so they stay inside the pod.
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            # Volumes grow as they are written, so the disk is the only limit.
            - -volume.max=100000
            - -volume.preStopSeconds=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
            - -s3.iam=false
            - -s3.allowDeleteBucketNotEmpty=false
          workingDir: /data
          env:
            {{- include "wildtally.secretVariable" (list . "AWS_ACCESS_KEY_ID" "s3" "access-key-id") | nindent 12 }}
            {{- include "wildtally.secretVariable" (list . "AWS_SECRET_ACCESS_KEY" "s3" "secret-access-key") | nindent 12 }}
          ports:
            - {name: http, containerPort: 8333}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 300}
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 12}
          resources: {{ toJson .Values.s3.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
            {{- if $holdsBackups }}
            - {name: backups, mountPath: /backups}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          {{- include "wildtally.claimVolume" (append $part .Values.s3.storage) | nindent 10 }}
        {{- if $holdsBackups }}
        - name: backups
          {{- include "wildtally.claimVolume" (list . "backup" .Values.postgresql.backup.storage) | nindent 10 }}
        {{- end }}
{{- end }}
