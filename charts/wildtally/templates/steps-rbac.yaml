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
{{- if .Values.kubeflow.multiUser }}
---
# A run's first step asks Kubeflow, with a token of its own account, which earlier runs have ended.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wildtally.metadata" (list . "run-states") | nindent 2 }}
rules:
  - {apiGroups: [pipelines.kubeflow.org], resources: [runs], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ quote $account }}], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wildtally.metadata" (list . "run-states") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildtally-run-states}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
---
# Kubeflow's controller starts a schedule's runs in its own name, and may choose only an account
# that it is allowed to use.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wildtally.metadata" (list . "scheduled-runs") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ quote $account }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wildtally.metadata" (list . "scheduled-runs") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wildtally-scheduled-runs}
subjects:
  - {kind: ServiceAccount, name: ml-pipeline-scheduledworkflow, namespace: kubeflow}
{{- end }}
