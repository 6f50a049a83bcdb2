{{- $account := include "wildtally.stepsAccount" . }}
{{- if not (or .Values.steps.serviceAccount .Values.kubeflow.multiUser) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wildtally.metadata" (list . "steps") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
---
# What Argo's executor and Kubeflow's driver and launcher do as the run's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wildtally.metadata" (list . "runner") | nindent 2 }}
rules:
  - {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kfp-launcher], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [mlpipeline-minio-artifact], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wildtally.metadata" (list . "runner") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildtally-runner}
subjects:
  - {kind: ServiceAccount, name: wildtally-steps, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
# A step that trains on several nodes makes a TrainJob in the image of its own pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wildtally.metadata" (list . "training") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [create, get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wildtally.metadata" (list . "training") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildtally-training}
subjects:
  {{- range list $account (include "wildtally.defaultRunner" .) | uniq }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
