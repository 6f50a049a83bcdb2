apiVersion: v1
kind: Pod
metadata:
  name: wildtally-check
  labels:
    {{- include "wildtally.podLabels" (list . "check") | nindent 4 }}
    wildtally/client: "true"
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 600
  serviceAccountName: {{ include "wildtally.stepsAccount" . | quote }}
  {{- include "wildtally.pod" (list . 10001) | nindent 2 }}
  containers:
    - name: check
      {{- include "wildtally.container" (list . (include "wildtally.stepsImage" .)) | nindent 6 }}
      command: [python3, /scripts/check.py]
      envFrom:
        - configMapRef: {name: wildtally}
        - secretRef: {name: {{ include "wildtally.secretName" (list . "steps") | quote }}}
      {{- include "wildtally.jobResources" . | nindent 6 }}
      volumeMounts:
        - {name: scripts, mountPath: /scripts}
  volumes:
    - {name: scripts, configMap: {name: wildtally-scripts}}
