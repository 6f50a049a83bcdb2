{{/* Each of these takes a list: the root, then what its first line names. */}}

{{- define "wildtally.selector" -}}
{{- $part := index . 1 -}}
app.kubernetes.io/name: wildtally
app.kubernetes.io/component: {{ $part }}
{{- end }}

{{- define "wildtally.labels" -}}
{{- $root := index . 0 -}}
{{ include "wildtally.selector" . }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "wildtally.metadata" -}}
{{- $part := index . 1 -}}
name: wildtally-{{ $part }}
labels:
  {{- include "wildtally.labels" . | nindent 2 }}
{{- end }}

{{- define "wildtally.podLabels" -}}
{{ include "wildtally.labels" . }}
{{- /* Kubeflow's steps run outside Istio's mesh, so a sidecar would turn them away. */}}
sidecar.istio.io/inject: "false"
{{- end }}

{{- define "wildtally.pod" -}}
{{- $values := (index . 0).Values }}{{ $user := index . 1 -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "wildtally.container" -}}
{{- $root := index . 0 }}{{ $image := index . 1 -}}
image: {{ $image | quote }}
imagePullPolicy: {{ $root.Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "wildtally.jobResources" -}}
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
{{- end }}

{{- define "wildtally.service" -}}
{{- $root := index . 0 }}{{ $part := index . 1 }}{{ $protocol := index . 2 }}{{ $port := index . 3 -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "wildtally.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "wildtally.selector" . | nindent 4 }}
  ports:
    - {name: {{ $protocol }}, port: {{ $port }}}
{{- end }}

{{- define "wildtally.claim" -}}
{{- $root := index . 0 }}{{ $part := index . 1 }}{{ $storage := index . 2 -}}
{{- if not $storage.existingClaim -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "wildtally.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $storage.size }}}
{{- end }}
{{- end }}

{{- define "wildtally.claimVolume" -}}
{{- $part := index . 1 }}{{ $storage := index . 2 -}}
persistentVolumeClaim: {claimName: {{ $storage.existingClaim | default (print "wildtally-" $part) | quote }}}
{{- end }}
