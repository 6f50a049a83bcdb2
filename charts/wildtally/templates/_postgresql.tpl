{{- define "wildtally.databaseVariables" -}}
- {name: BACKUPS, value: /backups}
{{- range $owner := list "mlflow" "optuna" }}
{{- $names := get $.Values.postgresql $owner }}
- {name: {{ upper $owner }}_DATABASE, value: {{ quote $names.database }}}
- {name: {{ upper $owner }}_USER, value: {{ quote $names.user }}}
{{ include "wildtally.secretVariable" (list $ (print (upper $owner) "_PASSWORD") "postgresql" (print $owner "-password")) }}
{{- end }}
{{- end }}
