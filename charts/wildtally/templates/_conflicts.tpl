{{- define "wildtally.refuseConflicts" -}}
{{- with .Values }}
  {{- range $part, $key := dict "mlflow" "url" "postgresql" "host" "s3" "endpoint" }}
    {{- $settings := get $.Values $part }}
    {{- $address := get $settings.external $key }}
    {{- if and $settings.bundled $address }}
      {{- fail (printf "%s.external.%s is set, but so is %s.bundled. Set %s.bundled=false to use your own." $part $key $part $part) }}
    {{- end }}
    {{- if and (not $settings.bundled) (get $.Values.serviceHosts $part) }}
      {{- fail (printf "serviceHosts.%s is for the bundled service. Use %s.external.%s." $part $part $key) }}
    {{- end }}
    {{- /* AWS needs no address, and with workload identity no key. */}}
    {{- if and (not $settings.bundled) (ne $part "s3") (not (and $address $settings.existingSecret)) }}
      {{- fail (printf "%s.bundled=false needs %s.external.%s and %s.existingSecret." $part $part $key $part) }}
    {{- end }}
    {{- if eq $settings.existingSecret "wildtally" }}
      {{- fail (printf "%s.existingSecret cannot be called wildtally, which is the steps' Secret." $part) }}
    {{- end }}
  {{- end }}
  {{- if and .s3.external.endpoint (not .s3.existingSecret) }}
    {{- fail "s3.external.endpoint needs s3.existingSecret." }}
  {{- end }}
  {{- range $part := list "mlflow" "postgresql" "s3" }}
    {{- $settings := get $.Values $part }}
    {{- if and $.Values.steps.existingSecret $settings.bundled (not $settings.existingSecret) }}
      {{- fail (printf "steps.existingSecret cannot hold passwords that the chart generates. Name %s.existingSecret too." $part) }}
    {{- end }}
  {{- end }}
  {{- if eq .postgresql.mlflow.database .postgresql.optuna.database }}
    {{- fail "postgresql.mlflow.database and postgresql.optuna.database must differ: their tables clash." }}
  {{- end }}
  {{- if and .postgresql.bundled (eq .postgresql.mlflow.user .postgresql.optuna.user) }}
    {{- fail "postgresql.mlflow.user and postgresql.optuna.user must differ: the steps may not enter MLflow's database." }}
  {{- end }}
  {{- range $part := list "mlflow" "s3" }}
    {{- if and (get $.Values.ingress (print $part "Host")) (not (get $.Values $part).bundled) }}
      {{- fail (printf "ingress.%sHost needs %s.bundled." $part $part) }}
    {{- end }}
  {{- end }}
  {{- if or .ingress.mlflowHost .ingress.s3Host }}
    {{- if eq .ingress.mlflowHost .ingress.s3Host }}
      {{- fail "ingress.mlflowHost and ingress.s3Host must differ." }}
    {{- end }}
    {{- if not .ingress.tlsSecret }}
      {{- fail "The ingress needs ingress.tlsSecret, since passwords cross it." }}
    {{- end }}
    {{- if and .networkPolicy.enabled (not .networkPolicy.alsoFrom) }}
      {{- fail "The network policies would shut the ingress controller out. Name it in networkPolicy.alsoFrom, as in [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: traefik}}}]." }}
    {{- end }}
  {{- end }}
  {{- if and .schedules (not .kubeflow.sync) }}
    {{- fail "schedules need kubeflow.sync." }}
  {{- end }}
  {{- $names := list }}
  {{- range .schedules }}
    {{- if has .name $names }}
      {{- fail (printf "Two schedules are called %q." .name) }}
    {{- end }}
    {{- $names = append $names .name }}
  {{- end }}
{{- end }}
{{- end }}
