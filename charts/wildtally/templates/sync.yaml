{{- if .Values.kubeflow.sync }}
{{- $part := list . "sync" }}
{{- $schedules := list }}
{{- range deepCopy .Values.schedules }}
{{- /* YAML reads `season: 2024` as a number. */}}
{{- if hasKey . "season" }}{{ $_ := set . "season" (toString .season) }}{{ end }}
{{- $schedules = append $schedules . }}
{{- end }}
{{- $wanted := dict
  "owner" (printf "helm-%s-%s" .Release.Namespace .Release.Name)
  "service_account" (include "wildtally.stepsAccount" .)
  "defaults" (dict
    "image" (include "wildtally.stepsImage" .)
    "secret" (include "wildtally.secretName" (list . "steps"))
    "cpus" .Values.steps.cpus
    "tolerations" .Values.steps.tolerations
    "node_selector" .Values.steps.nodeSelector) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
data:
  # JSON is YAML in which no text can be taken for anything else.
  sync.yaml: {{ set $wanted "schedules" $schedules | toJson | toJson }}
  unschedule.yaml: {{ set $wanted "schedules" list | toJson | toJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
{{- if .Values.kubeflow.multiUser }}
---
# Multi-user Kubeflow asks Kubernetes whether its caller may do these.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
rules:
  - {apiGroups: [pipelines.kubeflow.org], resources: [pipelines], verbs: [create, get, list]}
  - {apiGroups: [pipelines.kubeflow.org], resources: [experiments], verbs: [create, get, list, unarchive]}
  - {apiGroups: [pipelines.kubeflow.org], resources: [jobs], verbs: [create, get, list, delete, enable, disable]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ include "wildtally.stepsAccount" . | quote }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wildtally.metadata" $part | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildtally-sync}
subjects:
  - {kind: ServiceAccount, name: wildtally-sync, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- /* Schedules go with the release: without MLflow and the Secret, each of their runs would fail. */}}
{{- range $job, $hooks := dict "sync" "post-install,post-upgrade,post-rollback" "unschedule" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wildtally.metadata" (list $ $job) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $hooks }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels:
        {{- include "wildtally.podLabels" (list $ $job) | nindent 8 }}
        wildtally/client: "true"
    spec:
      restartPolicy: Never
      serviceAccountName: wildtally-sync
      {{- include "wildtally.pod" (list $ 10001) | nindent 6 }}
      containers:
        - name: sync
          {{- include "wildtally.container" (list $ (include "wildtally.stepsImage" $)) | nindent 10 }}
          command: [wildtally, sync]
          args:
            - /sync/{{ $job }}.yaml
            - --cluster
            - {{ include "wildtally.kubeflowUrl" $ | quote }}
            {{- if $.Values.kubeflow.multiUser }}
            - --namespace
            - {{ quote $.Release.Namespace }}
            - --token-file
            - /kubeflow/token
            {{- end }}
          workingDir: /tmp
          env:
            - {name: HOME, value: /tmp}
            # Give up, and say why, within Helm's own five minutes.
            - {name: WILDTALLY_PATIENCE_S, value: "60"}
          {{- include "wildtally.jobResources" $ | nindent 10 }}
          volumeMounts:
            - {name: sync, mountPath: /sync}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.kubeflow.multiUser }}
            - {name: token, mountPath: /kubeflow}
            {{- end }}
      volumes:
        - {name: sync, configMap: {name: wildtally-sync}}
        - {name: tmp, emptyDir: {}}
        {{- if $.Values.kubeflow.multiUser }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: pipelines.kubeflow.org, expirationSeconds: 3600}
        {{- end }}
{{- end }}
{{- end }}
